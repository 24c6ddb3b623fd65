export interface Channel {
  name: string;
  healthy: boolean;
  problem?: string | null;
  remedy?: string | null;
  checked_at: number;
}
export interface Chat {
  channel: string;
  id: string;
  title: string;
  kind: string;
  allowed: boolean;
  allowed_by_config: boolean;
  conversation?: string | null;
  last_at: number;
}
export interface Outgoing {
  id: string;
  conversation: string;
  destination: string;
  address: string;
  text: string;
  at: number;
  attempts: number;
  state: "pending" | "sending" | "sent" | "unknown" | "dead" | "expired" | "dismissed";
  error?: string | null;
}
export interface Extension {
  name: string;
  tools: string[];
  error?: { file: string; line?: number | null; message: string } | null;
  stale: boolean;
}
export interface Schedule {
  id: string;
  conversation: string;
  text: string;
  cron?: string | null;
  time_zone: string;
  next_at?: number | null;
  last_at?: number | null;
  missed: number;
}

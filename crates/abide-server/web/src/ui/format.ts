import type { Spending, Usage } from "../api/types";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const clock = new Intl.DateTimeFormat(undefined, { hour: "numeric", minute: "2-digit" });
const day = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const full = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const count = (number: number) => number.toLocaleString("en");
export const shortCount = (number: number) => compact.format(number);
export const plural = (number: number, noun: string, nouns = `${noun}s`) =>
  `${count(number)} ${number === 1 ? noun : nouns}`;

export const dollars = (amount: number) => `$${amount.toFixed(amount > 0 && amount < 1 ? 4 : 2)}`;

export const fullTime = (at: number) => full.format(at);

export function time(at: number): string {
  const isToday = new Date(at).toDateString() === new Date().toDateString();
  return isToday ? clock.format(at) : `${day.format(at)}, ${clock.format(at)}`;
}

export function duration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  if (ms < 3_600_000) return `${Math.floor(ms / 60_000)} m ${Math.floor(ms / 1000) % 60} s`;
  return `${Math.floor(ms / 3_600_000)} h ${Math.floor(ms / 60_000) % 60} m`;
}

/** A length of time in its largest unit: `5m`, `3h`, `12d`. */
export function roughly(ms: number): string {
  const minutes = Math.floor(ms / 60_000);
  if (minutes < 1) return `${Math.max(0, Math.ceil(ms / 1000))}s`;
  if (minutes < 60) return `${minutes}m`;
  return minutes < 24 * 60 ? `${Math.round(minutes / 60)}h` : `${Math.round(minutes / (24 * 60))}d`;
}

/** `tool_result` as "Tool result". */
export const words = (name: string) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");

/** The start of a text, on one line. The style sheet adds the ellipsis. */
export const excerpt = (text: string) => text.slice(0, 240).replace(/\s+/g, " ").trim();

export const tokensOf = ({ input = 0, output = 0, cache_read = 0, cache_write = 0 }: Usage) =>
  input + output + cache_read + cache_write;

export function totalOf({ models = {}, tools = {} }: Spending) {
  const all = [...Object.values(models), ...Object.values(tools)];
  return {
    tokens: all.reduce((sum, usage) => sum + tokensOf(usage), 0),
    cost: all.reduce((sum, usage) => sum + (usage.cost ?? 0), 0),
  };
}

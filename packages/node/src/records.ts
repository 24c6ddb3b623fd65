// What the harness tells of itself. Times are milliseconds since 1970.

import { Invalid, Unanswered } from "./errors.js";
import { type Schema, camel, parse } from "./values.js";

/** The reply that ended a run. */
export interface Answer<T = any> {
  /** Its entry, at which the conversation can be forked. */
  id: string;
  text: string;
  /** Whether the model's output limit cut it short. */
  cut: boolean;
  /** The checked value, if the input had a schema. */
  value: T;
}

/** @internal */
export async function readAnswer(answer: Answer, schema?: Schema): Promise<Answer> {
  try {
    return schema ? { ...answer, value: await parse(schema, answer.value) } : answer;
  } catch (error) {
    if (!(error instanceof Invalid)) throw error;
    throw new Unanswered(`the answer fits the JSON Schema, but fails a check: ${error.message}`, "invalid_answer");
  }
}

/** A part of a transcript. */
export interface Entry {
  id: string;
  kind: string;
  text: string;
  at?: number;
  author?: string;
  metadata?: any;
  data?: any;
  messages?: any[];
}

export interface Image {
  mediaType: string;
  data: Uint8Array;
}

/** @internal */
export function writeImage({ mediaType, data }: Image): object {
  if (typeof data === "string") throw new TypeError("an image's data must be bytes");
  return { media_type: mediaType, bytes: Buffer.from(data).toString("base64") };
}

/** @internal */
export function readImage({ media_type, bytes }: { media_type: string; bytes: string }): Image {
  return { mediaType: media_type, data: Buffer.from(bytes, "base64") };
}

/** A call as the model or another tool made it. */
export interface ToolUse {
  id: string;
  tool: string;
  arguments: any;
}

/** A call that waits for a person. */
export interface Approval {
  id: string;
  conversation: string;
  tool: string;
  arguments: any;
  reason: string;
  expiresAt: number;
  /** Where it would run. */
  place?: Record<string, unknown>;
}

/** What a tool has asked a person. */
export interface Question {
  id: string;
  conversation: string;
  tool: string;
  question: { message: string; fields?: Record<string, any>[]; url?: string };
  expiresAt: number;
}

/** A conversation in a list. */
export interface Summary {
  id: string;
  name?: string | null;
  title: string;
  createdAt: number;
  activeAt: number;
  busy: boolean;
  shared: boolean;
  archived: boolean;
}

/** Tokens, and their cost in dollars. */
export interface Usage {
  input: number;
  output: number;
  cacheRead: number;
  cacheWrite: number;
  cost: number;
}

/** @internal */
export const readUsage = (usage: object | null): Usage => ({
  input: 0,
  output: 0,
  cacheRead: 0,
  cacheWrite: 0,
  cost: 0,
  ...camel(usage ?? {}),
});

export interface UsageRow {
  usage: Usage;
  day?: string;
  person?: string;
  conversation?: string;
  model?: string;
  tool?: string;
}

/** An entry that a search has found. */
export interface Hit {
  id: string;
  conversation: string;
  kind: string;
  at: number;
  author?: string | null;
  excerpt: [before: string, match: string, after: string];
}

export interface Failure {
  code: string;
  message: string;
}

/** Something that needs a person. Each kind has more fields. */
export interface Attention {
  kind: "approval" | "question" | "unknown_effect" | "failed_run" | "blocked_task";
  task: string;
  conversation: string;
  at: number;
  [field: string]: unknown;
}

/** What ended a sleep or a wait. */
export interface Wake {
  deadline?: true;
  signal?: string;
  value?: any;
  tasks?: string[];
}

/** What happens in a conversation. After a `retry`, the text of the reply so far is void. */
export type Event =
  | { type: "text" | "thinking"; text: string }
  | { type: "entry"; entry: Entry }
  | { type: "call"; call: ToolUse }
  | { type: "nested_call"; caller: string; call: ToolUse }
  | { type: "output"; call: string; text: string }
  | { type: "approval"; approval: Approval }
  | { type: "question"; question: Question }
  | { type: "retry"; retry: { failures: number; error: string; at: number } }
  | { type: "compaction"; trigger: string }
  | { type: "unanswered"; reason: Failure };

/** @internal */
export function readEvent(event: any): Event {
  const { type } = event;
  return ["approval", "question", "retry"].includes(type) ? { ...event, [type]: camel(event[type]) } : event;
}

// The options that several functions take.

import { type Image, writeImage } from "./records.js";
import { type Schema, jsonSchemaOf, mapValues, snake } from "./values.js";

export type Builtin =
  "files" | "shell" | "project" | "subagent" | "history" | "code" | "web" | "memory" | "schedules" | "date";

export type Thinking = "off" | "minimal" | "low" | "medium" | "high" | "xhigh" | "max";

export interface Budget {
  tokens?: number;
  dollars?: number;
}

/** How much work one input may set off. */
export interface Allowance {
  requests?: number;
  subagents?: number;
  runs?: number;
}

export interface Limits {
  rounds?: number;
  sharedRounds?: number;
  allowance?: Allowance;
  guestAllowance?: Allowance;
  /** For each author in shared conversations, for each day. */
  guestBudget?: Budget;
  /** For the whole store. */
  dailyBudget?: Budget;
  parallelCalls?: number;
  approvalSeconds?: number;
  retrySeconds?: number;
}

export type McpServer = (
  { command: string[]; env?: Record<string, string>; cwd?: string } | { url: string; headers?: Record<string, string> }
) & { tools?: string[]; replaySafe?: string[]; harmless?: string[] };

/** What holds for every conversation. */
export interface HostOptions {
  instructions?: string;
  fallbackModels?: string[];
  /** By name, with the keys that a provider has in the configuration file. */
  providers?: Record<string, Record<string, unknown>>;
  builtins?: Builtin[];
  mcp?: Record<string, McpServer>;
  web?: { allow?: string[]; searxngUrl?: string };
  timeZone?: string;
  requireApproval?: string[];
  allowWhenShared?: string[];
  allowCommands?: string[];
  sandbox?: { shared?: boolean; own?: boolean; network?: boolean };
  sharedDirectories?: string;
  limits?: Limits;
  /** Whether interrupted work goes on at once. By default it does. */
  resume?: boolean;
}

/** @internal */
export function writeHostOptions({ mcp = {}, web = {}, limits = {}, ...rest }: HostOptions): object {
  return { ...snake(rest), mcp: mapValues(mcp, snake), web: snake(web), limits: snake(limits) };
}

/** A conversation's settings. `null` goes back to the default. */
export interface Settings {
  model?: string | null;
  fallbackModels?: string[] | null;
  thinking?: Thinking | null;
  instructions?: string | null;
  tools?: string[] | null;
  needsApproval?: string[] | null;
  cwd?: string | null;
  sandbox?: boolean | null;
  sequentialTools?: boolean | null;
  steers?: "one" | "all" | null;
  followUps?: "one" | "all" | null;
  maxRounds?: number | null;
  manualCompaction?: boolean | null;
  budget?: Budget | null;
}

export interface InputOptions<S extends Schema = Schema> {
  /** With it, the answer has a checked `value`. */
  schema?: S;
  /** An input with the same id is the same input, and has the same answer. */
  requestId?: string;
  author?: string;
  /** Tools and hooks see it. The model does not. */
  metadata?: unknown;
  images?: Image[];
  whenBusy?: "follow_up" | "steer" | "reject";
  /** The caller's span, as the header of that name has it. The run's spans go under it. */
  traceparent?: string;
}

/** @internal */
export function writeInput(text: string, { schema, images, ...rest }: InputOptions): object {
  return { ...snake(rest), text, schema: jsonSchemaOf(schema), images: images?.map(writeImage) };
}

export interface Waiting {
  /** It ends the waiting, and not the work. */
  signal?: AbortSignal;
}

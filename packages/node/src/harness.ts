/// <reference lib="esnext.disposable" preserve="true" />

// Opening a store, and what can be done with all of it.

import { Application, type Parts } from "./application.js";
import { Conversation, Submission } from "./conversation.js";
import { Documents } from "./documents.js";
import { Line, Link, type OnError } from "./line.js";
import { connect } from "./native.js";
import { type HostOptions, type Settings, type Waiting, writeHostOptions } from "./options.js";
import {
  type Approval,
  type Attention,
  type Hit,
  type Question,
  type Summary,
  type UsageRow,
  readUsage,
} from "./records.js";
import { outputOf } from "./tasks.js";
import { type ManualClock, ScriptedModel } from "./testing.js";
import { type Infer, type Schema, camel, snake } from "./values.js";

export interface Options extends HostOptions, Parts {
  /** `provider/id`. By default, one of the first provider whose key is set. */
  model?: string | ScriptedModel;
  /** The variables that hold providers' keys and addresses. By default, those of the process. */
  env?: Record<string, string | undefined>;
  clock?: ManualClock;
  /** Gets the failures that no caller waits for. By default they go to `console.error`. */
  onError?: OnError;
}

const idOf = (item: string | { id: string }) => (typeof item === "string" ? item : item.id);

/** An open store, whose conversations this process runs. Its `read`, `update` and `commit` reach store-wide documents. */
export class Harness extends Documents {
  readonly #link: Link;
  #closing: Promise<void> | undefined;

  /** @internal */
  constructor(link: Link) {
    super();
    this.#link = link;
  }

  /** @internal */
  protected send(name: string, fields: unknown = {}, signal?: AbortSignal): Promise<any> {
    return this.#link.command(name, fields, signal);
  }

  /**
   * The conversation of this name. If there is none, it is made with these settings. Make it `shared` if people who are
   * not trusted write to it.
   */
  async conversation(
    name?: string,
    { shared = false, ...settings }: Settings & { shared?: boolean } = {},
  ): Promise<Conversation> {
    return this.conversationById(await this.send("conversation", { name, settings: snake(settings), shared }));
  }

  /** The conversation of this name or id. It throws `NotFound` if there is none. */
  async find(name: string): Promise<Conversation> {
    return this.conversationById(await this.send("find", { name }));
  }

  conversationById(id: string): Conversation {
    return new Conversation(this.#link, id);
  }

  submission<S extends Schema>(id: string, { schema }: { schema?: S } = {}): Submission<Infer<S>> {
    return new Submission(this.#link, id, schema);
  }

  /** The most recently active first. `filter` is a part of a name or a title. Give `next` as `before` for more. */
  async conversations(
    options: { before?: string; limit?: number; filter?: string; archived?: boolean } = {},
  ): Promise<{ items: Summary[]; next: string | null }> {
    const { items, next } = await this.send("list", { ...options, limit: options.limit ?? 50 });
    return { items: items.map(camel), next };
  }

  /** Lets a call run. With `forConversation`, later calls like it need no approval there. */
  async approve(
    approval: Approval | string,
    { by, forConversation }: { by: string; forConversation?: boolean },
  ): Promise<void> {
    await this.send("decide", {
      approval: idOf(approval),
      decision: { allow: true, by, for_conversation: forConversation },
    });
  }

  /** Refuses a call. The model reads the note. */
  async deny(approval: Approval | string, { by, note }: { by: string; note?: string }): Promise<void> {
    await this.send("decide", { approval: idOf(approval), decision: { allow: false, by, note } });
  }

  /** Accepts a question, with the values of its form, or declines it. */
  async respond(
    question: Question | string,
    { by, values, decline }: { by: string; values?: object; decline?: boolean },
  ): Promise<void> {
    const response = decline ? { action: "decline" } : { action: "accept", values };
    await this.send("respond", { question: idOf(question), response, by });
  }

  /** Wakes a task or a call that sleeps on `key`, now or later. It says whether that was delivered. */
  signalTask(task: string, key: string, value?: unknown): Promise<boolean> {
    return this.send("signal", { task, key, value });
  }

  async abortTask(task: string): Promise<void> {
    await this.send("abort_task", { task });
  }

  /** Waits for a task's output. It throws `Unanswered` if there will be none. */
  async waitFor(task: string, { signal }: Waiting = {}): Promise<any> {
    return outputOf(await this.send("wait_for", { task }, signal));
  }

  /** What needs a person. */
  async attention({ limit = 100 } = {}): Promise<Attention[]> {
    return (await this.send("attention", { limit })).map(camel);
  }

  /** Takes an unknown effect or a failed run off that list. */
  async dismiss(task: string): Promise<void> {
    await this.send("dismiss", { task });
  }

  search(text: string, { limit = 20 } = {}): Promise<Hit[]> {
    return this.send("search", { text, limit });
  }

  /** What was spent. Days are written as `2027-01-31`. */
  async usage(
    query: { since?: string; until?: string; by?: ("day" | "model" | "person" | "conversation")[] } = {},
  ): Promise<UsageRow[]> {
    const { rows } = await this.send("usage", { by: ["model"], ...query });
    return rows.map((row: any) => ({ ...row, usage: readUsage(row.usage) }));
  }

  /** Serves the inspector and the HTTP API until the harness closes. The link that it gives has the operator's token. */
  async inspect({ port = 0, host = "127.0.0.1" } = {}): Promise<string> {
    const url = await this.send("inspect", { host, port });
    void this.closed();
    return url;
  }

  /** Waits until nothing is left but sleeps, and waits for people. It is for tests. */
  async quiet(): Promise<void> {
    await this.send("quiet");
  }

  /** Keeps the process alive until the harness is closed. Otherwise only a call that awaits its reply does. */
  closed(): Promise<void> {
    return this.#link.line.stopped();
  }

  /** Gives what is running a short time, and cancels the rest. That goes on when the store is next opened. */
  async close({ graceMs }: { graceMs?: number } = {}): Promise<void> {
    this.#closing ??= this.send("close", { grace_ms: graceMs }).finally(() => this.#link.line.stop());
    await this.#closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

const log: OnError = (message, ...error) => console.error("abide:", message, ...error);

/**
 * Opens a store, or creates it, and resumes the work that was interrupted there. It is the path of a SQLite file, a
 * `postgres://` URL, or `memory:`.
 */
export async function open(store: string, options: Options = {}): Promise<Harness> {
  const { model, tools = [], tasks, hooks, sections, env = process.env, clock, onError = log, ...host } = options;
  const scripted = model instanceof ScriptedModel ? model : undefined;
  const application = new Application({ tools, tasks, hooks, sections }, scripted);
  const guarded = tools.filter(({ needsApproval }) => needsApproval).map(({ name }) => name);
  const described = {
    ...writeHostOptions({ ...host, requireApproval: guarded.concat(host.requireApproval ?? []) }),
    store,
    manifest: application.manifest(),
    variables: { ...env },
    model: scripted ? undefined : model,
    scripted: Boolean(scripted),
    clock: clock?.now,
  };
  const link = new Link(new Line(connect, (job, jobLink) => application.perform(job, jobLink), onError));
  try {
    clock?.drive(link.line);
    await link.command("open", described);
  } catch (error) {
    link.line.stop();
    throw error;
  }
  return new Harness(link);
}

// What a tool, a hook, a section or a step is given.

import { Conversation } from "./conversation.js";
import { Documents, type Transaction } from "./documents.js";
import type { Link } from "./line.js";
import type { Settings } from "./options.js";
import { type Answer, type Entry, type Wake, readAnswer } from "./records.js";
import { type NestedResult, readResult } from "./results.js";
import { Move, type Task, type Wakers, order, outputOf, position, writeWakers } from "./tasks.js";
import { type Awaitable, type Infer, type Schema, jsonSchemaOf, parse, snake } from "./values.js";

/** What a hook gets. */
export class Context extends Documents {
  /** The id of the call, turn or task. It stays the same after a crash, so it makes an idempotency key. */
  readonly key: string;
  readonly conversationId: string;
  /** Whether others than the operator can write to the conversation. */
  readonly shared: boolean;
  /** When the function began, by the harness's clock. */
  readonly now: number;
  /** Who sent the input for whose sake this runs. */
  readonly author: string | undefined;
  /** What was attached to that input. The model neither sees nor chooses it. */
  readonly metadata: any;
  /** The span to continue in requests to other services, if the run is traced. */
  readonly traceparent: string | undefined;
  /** In a nested call and its hooks, the tool that made the call. */
  readonly caller: string | undefined;
  /** @internal */
  protected readonly link: Link;
  /** @internal */
  protected readonly facts: any;

  /** @internal */
  constructor(link: Link, facts: any) {
    super();
    this.link = link;
    this.facts = facts;
    this.key = facts.key;
    this.conversationId = facts.conversation;
    this.shared = facts.shared;
    this.now = facts.now;
    this.author = facts.author;
    this.metadata = facts.metadata;
    this.traceparent = facts.traceparent;
    this.caller = facts.caller;
  }

  /** @internal */
  protected send(name: string, fields: unknown): Promise<any> {
    return this.link.request({ [name]: fields });
  }

  /** It fires once the function's result is no longer wanted: at an abort, a close, or the loss of a lease. */
  get signal(): AbortSignal {
    return this.link.signal;
  }

  /** It serves until the function ends. */
  get conversation(): Conversation {
    return new Conversation(this.link, this.conversationId);
  }

  /** The JSON value first stored under `key` by this call, turn or task. `make` is called only if there is none. */
  async memo<T>(key: string, make: () => Awaitable<T>): Promise<T> {
    const known = await this.send("recall", { key });
    return (known ?? (await this.send("memo", { key, value: { value: await make() } }))).value;
  }
}

/** What a section gets. It can only read. */
export type Reading = Pick<Context, "conversationId" | "shared" | "now" | "author" | "metadata" | "signal" | "read">;

export class Worker extends Context {
  /** Starts a task in the background, and gives its id. A call starts one for each input, however often it asks. */
  start<I>(task: Task<I>, input: NoInfer<I>): Promise<string> {
    return this.send("start", order(task, input));
  }

  /** Signals a task of the application's in this conversation, and says whether that was delivered. */
  signalTask(task: string, key: string, value?: unknown): Promise<boolean> {
    return this.send("signal", { task, key, value });
  }

  /** Aborts a task of the application's in this conversation. */
  async abortTask(task: string): Promise<void> {
    await this.send("cancel", { task });
  }
}

/** A running call of a tool. */
export class Call extends Worker {
  /** What woke it, if it runs again after `sleep`. */
  get wake(): Wake | undefined {
    return this.facts.wake;
  }

  /** What it gave to `sleep`. */
  get state(): any {
    return this.facts.state;
  }

  /** Streams output, which watchers see at once. It is the result unless the tool returns another. */
  write(text: string): void {
    this.link.line.send({ write: { job: this.link.job, text: String(text) } });
  }

  /**
   * Calls another tool, with its checks, approval and hooks. If this call runs again, `key` finds the first result. A
   * call that fails does not throw, but has `isError`.
   */
  async invoke(key: string, tool: string, args: object = {}): Promise<NestedResult> {
    return readResult(await this.send("invoke", { key, tool, arguments: args }));
  }

  /** A conversation that belongs to this call and has no more rights than this one. `key` finds it again. */
  async subagent(key: string, settings: Settings = {}): Promise<Conversation> {
    return new Conversation(this.link, await this.send("subagent", { key, settings: snake(settings) }));
  }

  /**
   * Asks a person, and gives the filled form, or `true` if there is none. It gives `undefined` if they decline. The
   * call stops here while it waits, through any restart, and then runs again from the top.
   */
  async askPerson<S extends Schema>(key: string, message: string, form?: S): Promise<Infer<S> | undefined> {
    const response = await this.send("question", { key, message, schema: jsonSchemaOf(form) });
    if (!response) {
      this.link.finish({ park: { question: key } });
      this.link.cancel();
      this.signal.throwIfAborted();
    }
    return response.action === "accept" ? parse(form, form ? response.values : true) : undefined;
  }

  /** Return this, and the call runs again at the deadline or a signal to its `key`, with `wake` and `state`. */
  sleep(wakers: Wakers, state?: unknown): Move {
    return new Move({ park: { sleep: { ...writeWakers(wakers), state } } });
  }

  /** Return this, and the task's output is the call's result. */
  run<I>(task: Task<I>, input: NoInfer<I>): Move {
    return new Move({ run: order(task, input) });
  }
}

/** A running step. What `start`, `spawn` and `submit` do is stored with the move that it returns, and so happens once. */
export class Step extends Worker {
  /** Whether this step has started before, so that its effects may have happened. */
  get interrupted(): boolean {
    return this.facts.interrupted;
  }

  /** What ended the sleep or the wait before this step. */
  get wake(): Wake {
    return this.facts.wake;
  }

  /** Starts a child, which is aborted with this task, and gives its id. */
  spawn<I>(task: Task<I>, input: NoInfer<I>): Promise<string> {
    return this.send("spawn", order(task, input));
  }

  /** The output of a task that has ended. It throws `Unanswered` if there is none. */
  async output(task: string): Promise<any> {
    return outputOf(await this.send("outcome", { task }));
  }

  /** Hands the conversation an input, which its agent answers. */
  async submit(text: string, { schema }: { schema?: Schema } = {}): Promise<void> {
    await this.send("submit", { text, schema: jsonSchemaOf(schema) });
  }

  /** Stores a commit together with the move that `body` returns. The step must then return that. */
  async decide(body: (tx: Transaction) => Awaitable<Move>): Promise<Move> {
    // oxlint-disable-next-line unicorn/no-thenable -- It is a field of the message, and never a function.
    return (await this.attempt(body, (commit, move) => this.send("decide", { commit, then: move.fields }))).result;
  }

  next(step: string, state?: unknown): Move {
    return new Move({ next: position(step, state) });
  }

  sleep(wakers: Wakers, step: string, state?: unknown): Move {
    return new Move({ sleep: { ...writeWakers(wakers), next: position(step, state) } });
  }

  /** Goes on once all have ended, or any has. With `failure`, the first to fail aborts the others. */
  wait(
    tasks: string[],
    step: string,
    state?: unknown,
    { until = "all" }: { until?: "all" | "any" | "failure" } = {},
  ): Move {
    return new Move({ wait: { tasks, until, next: position(step, state) } });
  }

  done(output?: unknown): Move {
    return new Move({ done: output ?? null });
  }

  fail(message: string): Move {
    return new Move({ fail: String(message) });
  }
}

/**
 * While such a hook waits, it is stopped, and afterwards it runs again from the top. Its nth `start` or `run` of a task,
 * and its nth `ask` or `submit`, then give what they gave the first time.
 */
export class DurableHook extends Worker {
  readonly #counts = new Map<string, number>();

  #keyed(name: string, what: string, fields: object): Promise<any> {
    const count = (this.#counts.get(what) ?? 0) + 1;
    this.#counts.set(what, count);
    return this.send("hook", { [name]: { key: `${what}/${count}`, ...fields } });
  }

  /** The run's inputs. */
  inputs(): Promise<Entry[]> {
    return this.send("hook", { inputs: {} });
  }

  override start<I>(task: Task<I>, input: NoInfer<I>): Promise<string> {
    return this.#keyed("start", `start/${task.name}`, { order: order(task, input) });
  }

  /** Starts a task as its child, and waits for the output. */
  async run<I>(task: Task<I>, input: NoInfer<I>): Promise<any> {
    const child = await this.#keyed("spawn", `spawn/${task.name}`, { order: order(task, input) });
    return outputOf(await this.send("hook", { wait: { task: child } }));
  }

  /** Gives a new subagent this input, and waits for its answer. */
  async ask<S extends Schema>(
    text: string,
    { schema, ...rest }: { schema?: S; model?: string; instructions?: string; tools?: string[] } = {},
  ): Promise<Answer<Infer<S>>> {
    return readAnswer(
      await this.#keyed("ask", "ask", { text, options: { ...rest, schema: jsonSchemaOf(schema) } }),
      schema,
    );
  }

  /** Hands the conversation an input, which its agent answers in a later run. */
  async submit(text: string, { schema }: { schema?: Schema } = {}): Promise<void> {
    await this.#keyed("submit", "submit", { text, schema: jsonSchemaOf(schema) });
  }
}

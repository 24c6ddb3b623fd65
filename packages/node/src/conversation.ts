// A conversation, and what it hands out.

import { Documents } from "./documents.js";
import { Closed } from "./errors.js";
import type { Link } from "./line.js";
import { type InputOptions, type Settings, type Waiting, writeInput } from "./options.js";
import {
  type Answer,
  type Approval,
  type Entry,
  type Event,
  type Question,
  type Usage,
  readAnswer,
  readEvent,
  readUsage,
} from "./records.js";
import type { Task } from "./tasks.js";
import { type Infer, type Schema, camel, mapValues, snake } from "./values.js";

/** An input that is stored, and will be answered even if this process ends. */
export class Submission<T = any> {
  readonly id: string;
  readonly #link: Link;
  readonly #schema: Schema | undefined;

  /** @internal */
  constructor(link: Link, id: string, schema?: Schema) {
    this.id = id;
    this.#link = link;
    this.#schema = schema;
  }

  /** Waits for its answer. It throws `Unanswered` if there will be none. */
  async answer({ signal }: Waiting = {}): Promise<Answer<T>> {
    return readAnswer(await this.#link.command("answer", { submission: this.id }, signal), this.#schema);
  }

  /** Takes it back, if the model has not yet been given it. */
  async withdraw(): Promise<boolean> {
    return (await this.#link.command("withdraw", { submission: this.id })) === "withdrawn";
  }
}

async function* follow(link: Link, stream: number, signal?: AbortSignal): AsyncGenerator<Event, void> {
  try {
    for (let isLast = false; !isLast;) {
      const batch = await link.command("next_events", { stream }, signal);
      yield* batch.events.map(readEvent);
      isLast = batch.last;
    }
  } catch (error) {
    if (!(error instanceof Closed)) throw error;
  } finally {
    link.line.post("end_events", { stream });
  }
}

/** A generator that is dropped before its end runs no `finally`. */
const dropped = new FinalizationRegistry<() => void>((end) => end());

const ender = (link: Link, stream: number) => () => link.line.post("end_events", { stream });

/** A transcript with an agent that answers in it. */
export class Conversation extends Documents {
  readonly id: string;
  readonly #link: Link;

  /** @internal */
  constructor(link: Link, id: string) {
    super();
    this.id = id;
    this.#link = link;
  }

  /** @internal */
  protected send(name: string, fields: unknown = {}, signal?: AbortSignal): Promise<any> {
    return this.#link.command("in", { conversation: this.id, act: { [name]: fields } }, signal);
  }

  /** Submits an input and waits for its answer. It throws `Unanswered` if there will be none. */
  async ask<S extends Schema>(
    text: string,
    { signal, ...options }: InputOptions<S> & Waiting = {},
  ): Promise<Answer<Infer<S>>> {
    return readAnswer(await this.send("ask", writeInput(text, options), signal), options.schema);
  }

  /** Resolves once the input is stored. */
  async submit<S extends Schema>(text: string, options: InputOptions<S> = {}): Promise<Submission<Infer<S>>> {
    return new Submission(this.#link, await this.send("submit", writeInput(text, options)), options.schema);
  }

  /** Submits an input that joins the present run before its next request. */
  steer(text: string, options: InputOptions = {}): Promise<Submission> {
    return this.submit(text, { ...options, whenBusy: "steer" });
  }

  /** Submits an input, and gives the conversation's events until it is answered. The last is the answer. */
  async *stream<S extends Schema>(
    text: string,
    { signal, ...options }: InputOptions<S> & Waiting = {},
  ): AsyncGenerator<Event | { type: "answer"; answer: Answer<Infer<S>> }, void> {
    const { stream, submission } = await this.send("events", writeInput(text, options));
    yield* this.#follow(stream, signal);
    yield { type: "answer", answer: await new Submission(this.#link, submission, options.schema).answer() };
  }

  /** Follows the conversation from now on, until the loop is left or the harness is closed. */
  async events({ signal }: Waiting = {}): Promise<AsyncGenerator<Event, void>> {
    return this.#follow((await this.send("events", null)).stream, signal);
  }

  #follow(stream: number, signal?: AbortSignal): AsyncGenerator<Event, void> {
    const events = follow(this.#link, stream, signal);
    dropped.register(events, ender(this.#link, stream));
    return events;
  }

  /** Adds an entry that the model reads but does not answer. */
  async note(text: string, options: { requestId?: string; author?: string } = {}): Promise<void> {
    await this.send("write", { ...snake(options), text });
  }

  /** Starts a task in the background, and gives its id. */
  async start<I>(task: Task<I>, input: NoInfer<I>): Promise<string> {
    return (await this.commit((tx) => tx.start(task, input)))[0]!;
  }

  /** Stops the run, its calls and its subagents. With `background`, its background tasks stop too. */
  async abort({ background = false } = {}): Promise<void> {
    await this.send("abort", { background });
  }

  /** Goes on with work that has spent its allowance. */
  async continueRun(): Promise<Submission> {
    return new Submission(this.#link, await this.send("continue"));
  }

  /** Begins a new context. The transcript stays. */
  async reset(): Promise<void> {
    await this.send("reset");
  }

  /** Replaces the older part of the context with a summary. */
  compact(instructions?: string): Promise<"summarized" | "queued" | "stale" | "nothing" | "declined"> {
    return this.send("compact", { instructions });
  }

  /**
   * A conversation that shares this one's past up to the entry `at`. A `dependant` keeps following this one's limits,
   * and spends from its budget.
   */
  async fork(
    at: string,
    { name, dependant = false }: { name?: string; dependant?: boolean } = {},
  ): Promise<Conversation> {
    return new Conversation(this.#link, await this.send("fork", { at, name, dependant }));
  }

  async rename(name: string): Promise<void> {
    await this.send("rename", { name });
  }

  /** Puts it out of the usual list until its next input, or brings it back. */
  async archive(archived = true): Promise<void> {
    await this.send("archive", { archived });
  }

  /** Its inputs, answers and calls, as a document. */
  async markdown(): Promise<string> {
    return this.send("markdown");
  }

  async settings(): Promise<Settings> {
    return camel(await this.send("settings"));
  }

  /** Changes the settings that are named. */
  async configure(settings: Settings): Promise<void> {
    await this.send("configure", snake(settings));
  }

  /** Marks it as written to by people who are not trusted. Tools that are not harmless then need approval. */
  async share({ cwd }: { cwd?: string } = {}): Promise<void> {
    await this.send("share", { cwd });
  }

  /** What the policy says of each tool. */
  permissions(): Promise<Record<string, "allow" | "ask" | "deny">> {
    return this.send("permissions");
  }

  /** The calls that wait for approval, those of subagents included. */
  async approvals(): Promise<Approval[]> {
    return (await this.send("approvals")).map(camel);
  }

  async questions(): Promise<Question[]> {
    return (await this.send("questions")).map(camel);
  }

  entries(range: { after?: string; before?: string; last?: number } = {}): Promise<Entry[]> {
    return this.send("entries", range);
  }

  /** What it and its subagents have spent. */
  async usage(): Promise<Record<"models" | "tools", Record<string, Usage>>> {
    const { models = {}, tools = {} } = await this.send("usage");
    return { models: mapValues(models, readUsage), tools: mapValues(tools, readUsage) };
  }

  /** Waits until it has no run. */
  async idle({ signal }: Waiting = {}): Promise<void> {
    await this.send("idle", {}, signal);
  }

  /** Why it is not answering. */
  async diagnose(): Promise<{ summary: string; remedy?: string; needsPerson: boolean }[]> {
    return (await this.send("diagnose")).map(camel);
  }

  /** Removes the conversation for good. */
  async erase(options: { by: string; forks?: "keep" | "erase" }): Promise<void> {
    await this.send("erase", options);
  }

  /** Removes the content of one entry for good. */
  async eraseEntry(entry: string, { by }: { by: string }): Promise<void> {
    await this.send("erase_entry", { entry, by });
  }
}

// An editor: the official client, connected to the real binary, with a record of all that it is told.

import assert from "node:assert/strict";
import { EventEmitter, once } from "node:events";
import { join } from "node:path";
import { Readable, Writable } from "node:stream";
import { pathToFileURL } from "node:url";

const sdk = join(process.env.ABIDE_ACP_SDK, "node_modules/@agentclientprotocol/sdk/dist/v1/stable/acp.js");
const acp = await import(pathToFileURL(sdk));

export class Editor {
  notifications = [];
  /** Requests for permission and forms, each with `respond` and `signal`. */
  requests = [];
  #taken = 0;
  #changes = new EventEmitter();
  #printed = [];
  #errors = "";

  constructor(child, cwd) {
    this.child = child;
    this.cwd = cwd;
    this.closed = once(child, "close");
    child.stderr.on("data", (bytes) => (this.#errors += bytes));
    const output = Readable.toWeb(child.stdout);
    child.stdout.on("data", (bytes) => this.#printed.push(bytes));
    const hold = ({ params, signal }) =>
      new Promise((respond, fail) => this.#record(this.requests, { ...params, signal, respond, fail }));
    this.agent = acp
      .client({ name: "test" })
      .onNotification("session/update", ({ params }) => this.#record(this.notifications, params))
      .onRequest("session/request_permission", hold)
      .onRequest("elicitation/create", hold)
      .connect(acp.ndJsonStream(Writable.toWeb(child.stdin), output)).agent;
  }

  #record(list, item) {
    list.push(item);
    this.#changes.emit("change");
  }

  async until(holds) {
    while (!holds()) {
      await once(this.#changes, "change", { signal: AbortSignal.timeout(45_000) }).catch(() => {
        assert.fail(`gave up waiting for ${holds}\n${JSON.stringify(this.notifications)}\n${this.#errors}`);
      });
    }
  }

  async nextRequest() {
    await this.until(() => this.requests.length > this.#taken);
    return this.requests[this.#taken++];
  }

  async open(mcpServers = []) {
    const created = await this.agent.request("session/new", { cwd: this.cwd, mcpServers });
    return new Tab(this, created.sessionId, created.configOptions);
  }

  async load(sessionId, mcpServers = []) {
    const loaded = await this.agent.request("session/load", { sessionId, cwd: this.cwd, mcpServers });
    return new Tab(this, sessionId, loaded.configOptions);
  }

  async kill() {
    this.child.kill("SIGKILL");
    await this.closed;
  }

  /** Closes the agent's input, and checks that it ends well and has printed nothing but the protocol. */
  async leave() {
    this.child.stdin.end();
    assert.deepEqual(await this.closed, [0, null], this.#errors);
    assert.doesNotMatch(this.#errors, /panicked/);
    for (const line of Buffer.concat(this.#printed).toString().trimEnd().split("\n")) {
      assert.equal(JSON.parse(line).jsonrpc, "2.0");
    }
  }
}

class Tab {
  constructor(editor, id, options) {
    Object.assign(this, { editor, id, options });
  }

  request(method, params) {
    return this.editor.agent.request(method, { sessionId: this.id, ...params });
  }

  /** Gives the stop reason. */
  async prompt(words) {
    const prompt = typeof words === "string" ? [{ type: "text", text: words }] : words;
    return (await this.request("session/prompt", { prompt })).stopReason;
  }

  /** Sends a prompt that the process will not live to answer. */
  start(words) {
    this.prompt(words).catch(() => {});
  }

  cancel() {
    return this.editor.agent.notify("session/cancel", { sessionId: this.id });
  }

  get updates() {
    return this.editor.notifications.filter((it) => it.sessionId === this.id).map((it) => it.update);
  }

  /** The texts of the messages of one sort, each with its chunks joined. */
  messages(sort = "agent_message_chunk") {
    const texts = new Map();
    for (const { messageId, content } of this.updates.filter((it) => it.sessionUpdate === sort)) {
      texts.set(messageId, (texts.get(messageId) ?? "") + (content.text ?? `<${content.type}>`));
    }
    return [...texts.values()];
  }

  get said() {
    return this.messages().join("");
  }

  says(words) {
    return this.editor.until(() => this.said.includes(words));
  }

  /** The calls as they now stand. Each must be announced once, and before any update to it. */
  get calls() {
    const calls = new Map();
    for (const update of this.updates.filter((it) => it.toolCallId)) {
      assert.equal(calls.has(update.toolCallId), update.sessionUpdate === "tool_call_update", update.toolCallId);
      calls.set(update.toolCallId, { ...calls.get(update.toolCallId), ...update });
    }
    return [...calls.values()];
  }

  get outcomes() {
    return this.calls.map((call) => `${call.name} ${call.status}`);
  }
}

export const textOf = (call) => (call.content ?? []).map((part) => part.content?.text ?? "").join("");

export const diffsOf = (call) =>
  call.content.filter((part) => part.type === "diff").map((diff) => [diff.path, diff.oldText ?? null, diff.newText]);

export function choose(request, kind) {
  const { optionId } = request.options.find((option) => option.kind === kind);
  request.respond({ outcome: { outcome: "selected", optionId } });
}

export const withdrawn = (request) => (request.signal.aborted ? undefined : once(request.signal, "abort"));

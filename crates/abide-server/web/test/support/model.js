// A model server, in OpenAI's chat format, whose every word the test decides.

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

/** One request, and its reply as it streams. */
class Turn {
  #response;
  #calls = 0;

  constructor(request, response) {
    this.request = request;
    this.#response = response;
  }

  /** Everything that the model was sent, as one text. */
  get seen() {
    return JSON.stringify(this.request.messages);
  }

  #send(chunk) {
    if (!this.#response.headersSent) this.#response.writeHead(200, { "content-type": "text/event-stream" });
    this.#response.write(`data: ${JSON.stringify(chunk)}\n\n`);
    return this;
  }

  #delta = (delta) => this.#send({ choices: [{ index: 0, delta }] });

  say = (content) => this.#delta({ content });

  think = (text) => this.#delta({ reasoning_content: text });

  call(name, args) {
    const call = { name, arguments: typeof args === "string" ? args : JSON.stringify(args) };
    return this.#delta({ tool_calls: [{ index: this.#calls++, id: `call_${crypto.randomUUID()}`, function: call }] });
  }

  end() {
    const choice = { index: 0, delta: {}, finish_reason: this.#calls > 0 ? "tool_calls" : "stop" };
    this.#send({ choices: [choice], usage: { prompt_tokens: 1200, completion_tokens: 34 } });
    this.#response.end("data: [DONE]\n\n");
  }

  breakOff = () => this.#response.destroy();

  fail(status, message) {
    this.#response.writeHead(status, { "content-type": "application/json" });
    this.#response.end(JSON.stringify({ error: { message } }));
  }
}

export class Model {
  /** If set, it is given each request as it comes, however often a restart repeats that. */
  rule;
  #turns = [];
  #server = createServer(async (request, response) => {
    const body = await json(request).catch(() => null);
    if (!body) return response.writeHead(400).end();
    if (this.rule) return this.rule(new Turn(body, response));
    this.#turns.push(new Turn(body, response));
    this.#server.emit("turn");
  });

  async listen() {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    return `http://127.0.0.1:${this.#server.address().port}/v1`;
  }

  /** Waits for the next request. */
  async next() {
    if (this.#turns.length === 0) await once(this.#server, "turn", { signal: AbortSignal.timeout(60_000) });
    return this.#turns.shift();
  }

  /** Answers the next request in one piece. */
  async answer(text) {
    const turn = await this.next();
    turn.say(text).end();
    return turn;
  }

  close() {
    this.#server.close();
    this.#server.closeAllConnections();
  }
}

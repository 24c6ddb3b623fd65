// A model on loopback that speaks OpenAI's chat format, and does as a test's script says.

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

/** A script gives a list of steps. A string is text, a promise is waited for, and these are the others. */
export const call = (name, args = {}) => ({ call: { name, arguments: JSON.stringify(args) } });
export const think = (text) => ({ delta: { reasoning_content: text } });
export const finish = (reason) => ({ finish: reason });
export const refuse = (status, message) => ({ status, message });
export const cut = { cut: true };
export const never = new Promise(() => {});

export const echo = (request) => [`re: ${request.last}`];

/** A script that makes these calls, and then repeats the last result. */
export function calling(...calls) {
  return (request) => (request.followsTools ? echo(request) : calls);
}

/** A promise that the test settles by calling its `open`. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return Object.assign(opened, { open });
}

export async function startModel(script) {
  const requests = [];
  const server = createServer(async (incoming, response) => {
    const request = summarize(await json(incoming));
    requests.push(request);
    await play(script(request, requests.length), response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = () => {
    server.closeAllConnections();
    server.close();
  };
  return { url: `http://127.0.0.1:${server.address().port}/v1`, requests, close };
}

function summarize(body) {
  const textOf = ({ content }) => (Array.isArray(content) ? content.map((part) => part.text ?? "").join("") : content);
  const last = body.messages.at(-1);
  return {
    body,
    last: textOf(last),
    inputs: body.messages.filter((message) => message.role === "user").map(textOf),
    followsTools: last.role === "tool",
    tools: (body.tools ?? []).map((tool) => tool.function.name),
  };
}

async function play(steps, response) {
  if (steps[0].status) {
    response.writeHead(steps[0].status, { "content-type": "application/json" });
    return response.end(JSON.stringify({ error: { message: steps[0].message } }));
  }
  response.writeHead(200, { "content-type": "text/event-stream" });
  const send = (choice) => response.write(`data: ${JSON.stringify({ choices: [{ index: 0, ...choice }] })}\n\n`);
  let calls = 0;
  let reason;
  for (const step of steps) {
    if (step instanceof Promise) await step;
    else if (typeof step === "string") send({ delta: { content: step } });
    else if (step.cut) return response.destroy();
    else if (step.finish) reason = step.finish;
    else if (step.delta) send({ delta: step.delta });
    // As small models do, it uses the same ids in every reply.
    else
      send({ delta: { tool_calls: [{ index: calls, id: `call_${calls++}`, type: "function", function: step.call }] } });
  }
  send({ delta: {}, finish_reason: reason ?? (calls ? "tool_calls" : "stop") });
  response.end("data: [DONE]\n\n");
}

// A small MCP server. Run as a program, it speaks on standard input and output.

import { once } from "node:events";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
import { fileURLToPath } from "node:url";

const PATH = fileURLToPath(import.meta.url);

const FORM = {
  message: "Who is coming?",
  requestedSchema: {
    type: "object",
    required: ["name"],
    properties: {
      name: { type: "string" },
      seats: { type: "integer", maximum: 8, default: 2 },
      room: { type: "string", enum: ["bar", "garden"] },
      extras: { type: "array", items: { type: "string", enum: ["cake", "wine"] } },
    },
  },
};

/** Its tool `who` answers with `identity`, and `book` asks a question and repeats the answer. */
function reply({ id, method, params }, identity) {
  const text = (words) => ({ content: [{ type: "text", text: words }] });
  let result;
  if (method === "server/discover") {
    const caching = { ttlMs: 0, cacheScope: "private" };
    result = { resultType: "complete", supportedVersions: ["2026-07-28"], capabilities: { tools: {} }, ...caching };
  } else if (method === "tools/list") {
    result = { tools: ["who", "book"].map((name) => ({ name, inputSchema: { type: "object" } })) };
  } else if (method !== "tools/call") {
    return { jsonrpc: "2.0", id, error: { code: -32601, message: "no such method" } };
  } else if (params.name === "who") {
    result = text(identity);
  } else if (params.inputResponses) {
    result = text(JSON.stringify(params.inputResponses.guest));
  } else {
    result = { resultType: "input_required", inputRequests: { guest: { method: "elicitation/create", params: FORM } } };
  }
  return { jsonrpc: "2.0", id, result };
}

/** How an editor names the program. */
export function stdioServer(name, identity, token = "") {
  return { name, command: process.execPath, args: [PATH, identity], env: [{ name: "TOKEN", value: token }] };
}

/** Starts one on loopback, whose identity is the token that it was sent. */
export async function httpServer(name, token) {
  const tokens = new Set();
  const server = createServer(async (request, response) => {
    const message = request.method === "POST" ? await json(request) : {};
    if (message.id === undefined) return response.writeHead(request.method === "POST" ? 202 : 405).end();
    tokens.add(request.headers.authorization);
    response.writeHead(200, { "content-type": "application/json" });
    response.end(JSON.stringify(reply(message, `web ${request.headers.authorization.split(" ")[1]}`)));
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  const url = `http://127.0.0.1:${server.address().port}/mcp`;
  return { tokens, given: { type: "http", name, url, headers: [{ name: "Authorization", value: `Bearer ${token}` }] } };
}

if (process.argv[1] === PATH) {
  for await (const line of createInterface({ input: process.stdin })) {
    const message = JSON.parse(line);
    const identity = `${process.argv[2]} ${process.env.TOKEN ?? ""} pid=${process.pid}`;
    if (message.id !== undefined) console.log(JSON.stringify(reply(message, identity)));
  }
}

import assert from "node:assert/strict";

import { diffsOf, textOf } from "./editor.mjs";
import { call, calling, cut, echo, finish, gate, never, refuse, think } from "./model.mjs";
import { scenario } from "./world.mjs";

const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

const rest = gate();
scenario("text and reasoning stream", { script: () => [think("Hm."), "One, ", rest, "two."] }, async (world) => {
  const tab = await world.tab();
  const ended = tab.prompt("Count.");
  await tab.says("One, ");
  rest.open();
  assert.equal(await ended, "end_turn");
  assert.deepEqual(tab.messages(), ["One, two."]);
  assert.deepEqual(tab.messages("agent_thought_chunk"), ["Hm."]);
  assert.deepEqual(tab.messages("user_message_chunk"), []);
});

scenario("images, links and embedded files reach the model", { script: () => ["Seen."] }, async (world) => {
  const tab = await world.tab();
  await tab.prompt([
    { type: "text", text: "Compare " },
    { type: "resource_link", name: "a b.rs", uri: "file:///src/a%20b.rs" },
    { type: "text", text: " with " },
    { type: "resource", resource: { uri: "file:///src/c.rs", text: "fn unsaved() {}" } },
    { type: "image", mimeType: "image/png", data: PIXEL },
  ]);
  const [request] = world.model.requests;
  assert.match(
    request.last,
    /^Compare \[a b.rs\]\(\/src\/a b.rs\) with \[c.rs\]\(\/src\/c.rs\)\n\n<attached.*\nfn unsaved/,
  );
  assert.match(JSON.stringify(request.body), /data:image\/png;base64/);

  const again = await (await world.editor()).load(tab.id);
  assert.deepEqual(again.messages("user_message_chunk"), [
    "Compare [a b.rs](/src/a b.rs) with [c.rs](/src/c.rs)<image>",
  ]);
});

const parallel = calling(
  call("write", { path: "new.txt", content: "fresh\n" }),
  call("edit", { path: "old.txt", old_text: "b", new_text: "B" }),
  call("read", { path: "missing.txt", offset: 3 }),
  call("no_such_tool"),
);
scenario("parallel calls have kinds, places, diffs and results", { script: parallel }, async (world) => {
  world.write("old.txt", "a\nb\nc\n");
  const tab = await world.tab();
  assert.equal(await tab.prompt("go"), "end_turn");
  const [write, edit, read] = tab.calls;
  assert.deepEqual(tab.outcomes, ["write completed", "edit completed", "read failed", "no_such_tool failed"]);
  assert.deepEqual([write.title, write.kind, read.kind], ["write new.txt", "edit", "read"]);
  assert.deepEqual(read.locations, [{ path: world.path("missing.txt"), line: 3 }]);
  assert.deepEqual(diffsOf(write), [[world.path("new.txt"), null, "fresh\n"]]);
  assert.deepEqual(diffsOf(edit), [[world.path("old.txt"), "a\nb\nc\n", "a\nB\nc\n"]]);

  const again = await (await world.editor()).load(tab.id);
  assert.deepEqual(again.calls, tab.calls);
});

const waiting = calling(call("bash", { command: "echo early; until [ -e go ]; do sleep 0.05; done; echo late" }));
scenario("a command's output streams", { script: waiting }, async (world) => {
  const tab = await world.tab();
  const ended = tab.prompt("go");
  await tab.editor.until(() => tab.calls.some((it) => textOf(it).includes("early")));
  assert.deepEqual(tab.outcomes, ["bash in_progress"]);
  world.write("go", "");
  await ended;
  assert.equal(textOf(tab.calls[0]), "```\nearly\nlate\n```");
});

const breaks = gate();
const breaking = (_, count) => (count === 1 ? ["The answer", breaks, cut] : ["The answer", " is 4."]);
scenario("a retry is set apart from what broke off", { script: breaking }, async (world) => {
  const tab = await world.tab();
  const ended = tab.prompt("2+2?");
  await tab.says("The answer");
  breaks.open();
  assert.equal(await ended, "end_turn");
  const messages = tab.messages();
  assert.deepEqual([messages[0], messages.at(-1)], ["The answer", "The answer is 4."]);
  assert.match(messages[1], /broke off/);

  assert.deepEqual((await (await world.editor()).load(tab.id)).messages(), ["The answer is 4."]);
});

function endings(request) {
  const input = request.inputs.findLast((text) => ["long", "loop", "fail", "fine"].includes(text));
  if (input === "long") return ["Once upon", finish("length")];
  if (input === "loop") return ["Again.", call("find", { pattern: "*.x" }), call("find", { pattern: "*.y" })];
  return input === "fail" ? [refuse(401, "that key is wrong")] : echo(request);
}
scenario("each way to end has its reason, and the next prompt works", { script: endings }, async (world) => {
  const tab = await world.tab();
  assert.equal(await tab.prompt("long"), "max_tokens");
  assert.equal(await tab.prompt("loop"), "max_turn_requests");
  // Two calls, and their ten repeats.
  assert.equal(tab.calls.length, 22);
  assert.ok(tab.calls.every((it) => ["completed", "failed"].includes(it.status)));
  await assert.rejects(tab.prompt("fail"), { code: -32603, message: /that key is wrong/ });
  assert.equal(await tab.prompt("fine"), "end_turn");
});

function slow(request) {
  if (request.last === "talk") return ["Well", never];
  return request.last === "work" ? [call("bash", { command: "echo on; sleep 600" })] : echo(request);
}
scenario("a cancellation stops one session's reply, call and queue", { script: slow }, async (world) => {
  const editor = await world.editor();
  const [talker, worker] = await Promise.all([editor.open(), editor.open()]);
  const talks = [talker.prompt("talk"), talker.prompt("queued")];
  const works = worker.prompt("work");
  await talker.says("Well");
  await editor.until(() => worker.calls.some((it) => textOf(it).includes("on")));

  await talker.cancel();
  assert.deepEqual(await Promise.all(talks), ["cancelled", "cancelled"]);
  assert.deepEqual(worker.outcomes, ["bash in_progress"]);
  await worker.cancel();
  assert.equal(await works, "cancelled");
  assert.deepEqual(worker.outcomes, ["bash failed"]);

  const atOnce = talker.prompt("talk");
  await talker.cancel();
  assert.equal(await atOnce, "cancelled");
  await talker.cancel();
  assert.equal(await talker.prompt("hello"), "end_turn");
  assert.ok(world.model.requests.every((request) => !request.inputs.includes("queued")));
});

scenario("bad requests get errors that say why", { script: echo }, async (world) => {
  const tab = await world.tab();
  const { editor } = tab;
  const refused = (promise, message) => assert.rejects(promise, { code: -32602, message });
  await refused(editor.agent.request("session/new", { cwd: "work", mcpServers: [] }), /absolute path/);
  await refused(editor.agent.request("session/new", { cwd: world.path("gone"), mcpServers: [] }), /gone/);
  await refused(editor.agent.request("session/list", { cursor: "?" }), /cursor/);
  await refused(editor.open([{ type: "http", name: "x", url: "nowhere", headers: [] }]), /"x".*URL/);
  await refused(editor.open([{ type: "sse", name: "x", url: world.model.url, headers: [] }]), /SSE/);
  await refused(editor.load("nobody"), /nobody/);
  await refused(tab.prompt(" "), /empty/);
  await refused(tab.prompt([{ type: "image", mimeType: "image/png", data: "%" }]), /base64/);
  await refused(tab.prompt([{ type: "audio", mimeType: "audio/wav", data: "" }]), /only text/);
  await refused(tab.prompt([{ type: "resource", resource: { uri: "x:bin", blob: "AP8=" } }]), /x:bin/);
  await refused(tab.request("session/set_config_option", { configId: "model", value: "no/such" }), /no/);
  await refused(tab.request("session/set_config_option", { configId: "colour", value: "red" }), /colour/);
  assert.equal(await tab.prompt("still there?"), "end_turn");
});

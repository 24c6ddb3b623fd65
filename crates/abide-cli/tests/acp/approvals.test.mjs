import assert from "node:assert/strict";

import { choose, diffsOf, textOf, withdrawn } from "./editor.mjs";
import { stdioServer } from "./mcp-server.mjs";
import { call, calling, echo } from "./model.mjs";
import { scenario } from "./world.mjs";

const config = '[approval]\ntools = ["write"]';
const write = call("write", { path: "a.txt", content: "new\n" });
const script = calling(write);

scenario("a request shows the change, and each choice holds", { script, config }, async (world) => {
  world.write("a.txt", "old\n");
  const tab = await world.tab();
  for (const kind of ["reject_once", "allow_once", "allow_always"]) {
    const ended = tab.prompt("go");
    const request = await tab.editor.nextRequest();
    assert.equal(request.toolCall.toolCallId, tab.calls.at(-1).toolCallId);
    assert.deepEqual(diffsOf(request.toolCall), [[world.path("a.txt"), "old\n", "new\n"]]);
    assert.ok(["write needs", '"a.txt"', `run in ${world.work}`].every((it) => textOf(request.toolCall).includes(it)));
    choose(request, kind);
    assert.equal(await ended, "end_turn");
    assert.equal(world.read("a.txt"), kind === "reject_once" ? "old\n" : "new\n");
    world.write("a.txt", "old\n");
  }
  assert.equal(await tab.prompt("go"), "end_turn");
  assert.deepEqual(tab.outcomes, ["write failed", "write completed", "write completed", "write completed"]);
});

scenario("a decision made elsewhere withdraws the request", { script, config }, async (world) => {
  const tab = await world.tab();
  const ended = tab.prompt("go");
  const request = await tab.editor.nextRequest();
  const { approvals } = JSON.parse(await world.abide("ls", "--json"));
  await world.abide("approve", approvals[0].id);
  assert.equal(await ended, "end_turn");
  await withdrawn(request);
  assert.equal(world.read("a.txt"), "new\n");
});

scenario("an editor that gives no decision is told the command", { script, config }, async (world) => {
  const tab = await world.tab();
  const ended = tab.prompt("go");
  (await tab.editor.nextRequest()).respond({ outcome: { outcome: "selected", optionId: "made up" } });
  await tab.says("abide approve");
  await world.abide("approve", tab.said.match(/abide approve (\S+)/)[1], "--deny");
  assert.equal(await ended, "end_turn");
  assert.equal(world.read("a.txt"), null);
});

scenario("a cancelled request cancels the prompt, and no later one", { script, config }, async (world) => {
  const tab = await world.tab();
  for (const alsoNotifies of [true, false, true]) {
    const ended = tab.prompt("go");
    const request = await tab.editor.nextRequest();
    if (alsoNotifies) await tab.cancel();
    request.respond({ outcome: { outcome: "cancelled" } });
    assert.equal(await ended, "cancelled");
  }
  assert.equal(world.model.requests.length, 3);
  assert.equal(world.read("a.txt"), null);
});

scenario("an approval outlasts the editor, and is asked again", { script, config }, async (world) => {
  const first = await world.tab();
  first.start("go");
  await first.editor.nextRequest();
  await first.editor.leave();

  const tab = await (await world.editor()).load(first.id);
  choose(await tab.editor.nextRequest(), "allow_once");
  await tab.says("re: ");
  assert.deepEqual(tab.outcomes, ["write completed"]);
});

const code = 'await tools.find({ pattern: "*" }); await tools.write({ path: "a.txt", content: "new\\n" }); return 7;';
scenario(
  "a script's calls are shown and asked about",
  { script: calling(call("run_code", { code })), config },
  async (world) => {
    const tab = await world.tab();
    const ended = tab.prompt("go");
    const request = await tab.editor.nextRequest();
    assert.match(textOf(request.toolCall), /called by run_code/);
    assert.equal(request.toolCall.toolCallId, tab.calls.find((it) => it.name === "write").toolCallId);
    choose(request, "allow_once");
    await ended;
    const outcomes = ["find completed", "run_code completed", "write completed"];
    assert.deepEqual(tab.outcomes.toSorted(), outcomes);
    assert.deepEqual(diffsOf(tab.calls[0]), [[world.path("a.txt"), null, "new\n"]]);
    assert.deepEqual((await (await world.editor()).load(tab.id)).outcomes.toSorted(), outcomes);
  },
);

for (const background of [false, true]) {
  const delegating = (request) => {
    if (request.last === "go") return [call("subagent", { task: "child", background })];
    return request.last.includes("child") && request.inputs[0] !== "go" && !request.followsTools
      ? [write]
      : echo(request);
  };
  scenario(`a subagent asks (background: ${background})`, { script: delegating, config }, async (world) => {
    const tab = await world.tab();
    const ended = tab.prompt("go");
    const request = await tab.editor.nextRequest();
    if (background) await ended;
    assert.match(textOf(request.toolCall), /in subagent/);
    assert.equal(request.toolCall.toolCallId, tab.calls[1].toolCallId);
    choose(request, "allow_once");
    assert.equal(await ended, "end_turn");
    await tab.editor.until(() => tab.messages().length === (background ? 2 : 1) && tab.calls[1].status === "completed");
    assert.equal(tab.calls[1].title, "Subagent: write a.txt");
    assert.deepEqual(diffsOf(tab.calls[1]), [[world.path("a.txt"), null, "new\n"]]);
    assert.deepEqual(tab.messages("user_message_chunk"), []);
  });
}

const booking = calling(call("mcp__inn__book"));

scenario("a question is a form, which comes again until it fits", { script: booking }, async (world) => {
  const editor = await world.editor({ capabilities: { elicitation: { form: {} } } });
  const tab = await editor.open([stdioServer("inn", "inn")]);
  const ended = tab.prompt("go");
  const first = await editor.nextRequest();
  const { properties, required } = first.requestedSchema;
  assert.deepEqual([required, properties.seats.maximum, properties.room.oneOf[1].const], [["name"], 8, "garden"]);
  assert.equal(properties.extras.items.anyOf.length, 2);
  first.respond({ action: "accept", content: { name: "Ann", seats: 9 } });
  const second = await editor.nextRequest();
  assert.match(second.message, /Who is coming\?[^]*at most 8/);
  second.respond({ action: "accept", content: { name: "Ann", seats: 3, extras: ["cake"] } });
  await ended;
  assert.match(tab.said, /accept.*"cake".*Ann|accept.*Ann.*"cake"/);
});

scenario("without forms, a question names the command that answers it", { script: booking }, async (world) => {
  const tab = await world.tab([stdioServer("inn", "inn")]);
  const ended = tab.prompt("go");
  await tab.says("Who is coming?");
  await world.abide("answer", tab.said.match(/abide answer (\S+)/)[1], "name=Bo");
  assert.equal(await ended, "end_turn");
  assert.match(tab.messages().at(-1), /Bo/);
});

import assert from "node:assert/strict";

import { textOf } from "./editor.mjs";
import { call, calling, echo, gate, never } from "./model.mjs";
import { scenario } from "./world.mjs";

scenario("a conversation of the command is listed, and loads by name", { script: echo }, async (world) => {
  await world.abide("run", "-c", "notes", "first");
  const editor = await world.editor();
  await editor.open();
  const list = async (cwd) => (await editor.agent.request("session/list", { cwd })).sessions;
  const [listed, ...others] = await list(world.work);
  assert.deepEqual([listed.title, listed.cwd, others], ["notes", world.work, []]);
  assert.ok(Math.abs(Date.parse(listed.updatedAt) - Date.now()) < 600_000);
  assert.deepEqual(await list(world.home), []);

  const tab = await editor.load("notes");
  assert.deepEqual([tab.messages("user_message_chunk"), tab.messages()], [["first"], ["re: first"]]);
  await tab.prompt("second");
  await world.abide("run", "-c", "notes", "third");
  await tab.says("re: third");
  assert.deepEqual(tab.messages("user_message_chunk"), ["first", "third"]);

  const byId = await editor.load(listed.sessionId);
  assert.deepEqual(byId.messages(), ["re: first", "re: second", "re: third"]);
  await assert.rejects(tab.prompt("fourth"), /not open/);
});

scenario("a long history is replayed whole and in order", { script: echo }, async (world) => {
  const first = await world.tab();
  const inputs = Array.from({ length: 130 }, (_, index) => `input ${index}`);
  await Promise.all(inputs.slice(0, 10).map((input) => first.prompt(input)));
  for (const input of inputs.slice(10)) await first.prompt(input);
  const tab = await (await world.editor()).load(first.id);
  assert.deepEqual(tab.messages("user_message_chunk"), inputs);
  assert.deepEqual(
    tab.messages(),
    inputs.map((input) => `re: ${input}`),
  );
  assert.deepEqual(first.messages(), tab.messages());
});

const stalling = (_, count) => (count === 1 ? ["Half", never] : ["Half", " and whole."]);
scenario("a reply that a kill cut off is given once after loading", { script: stalling }, async (world) => {
  const first = await world.tab();
  first.start("go");
  await first.says("Half");
  // Streamed text is stored within a second, and another process sees only that.
  while (!(await world.abide("show", first.id)).includes("Half"));
  await first.editor.kill();

  const tab = await (await world.editor()).load(first.id);
  await tab.says("whole.");
  assert.deepEqual([tab.messages("user_message_chunk"), tab.messages()], [["go"], ["Half and whole."]]);
});

const command = "echo ran >> log; echo on; until [ -e go ]; do sleep 0.05; done";
scenario(
  "a command that a kill cut off does not run again",
  { script: calling(call("bash", { command })) },
  async (world) => {
    const first = await world.tab();
    first.start("go");
    await first.editor.until(() => first.calls.some((it) => textOf(it).includes("on")));
    await first.editor.kill();

    const tab = await (await world.editor()).load(first.id);
    await tab.says("re: ");
    assert.deepEqual([tab.outcomes, world.read("log")], [["bash failed"], "ran\n"]);
  },
);

scenario(
  "a command finishes after the editor has left",
  { script: calling(call("bash", { command })) },
  async (world) => {
    const first = await world.tab();
    first.start("go");
    await first.editor.until(() => first.calls.some((it) => textOf(it).includes("on")));
    const left = first.editor.leave();
    world.write("go", "");
    await left;

    const tab = await (await world.editor()).load(first.id);
    await tab.says("re: ");
    assert.deepEqual([tab.outcomes, world.read("log")], [["bash completed"], "ran\n"]);
  },
);

const askedAgain = gate();
function endless(request, count) {
  if (count === 2) askedAgain.open();
  return request.last === "go" ? ["Well", never] : echo(request);
}
scenario("a run that outlasts the editor can be cancelled after loading", { script: endless }, async (world) => {
  const first = await world.tab();
  first.start("go");
  await first.says("Well");
  await first.editor.leave();

  const tab = await (await world.editor()).load(first.id);
  await askedAgain;
  await tab.cancel();
  assert.equal(await tab.prompt("other"), "end_turn");
  const ended = tab.prompt("go");
  await tab.request("session/close");
  assert.equal(await ended, "cancelled");
  await assert.rejects(tab.prompt("other"), /not open/);
});

const config = 'fallback_models = ["local/large"]\nthinking = "low"';
scenario("flags, the configuration and the editor choose the settings", { script: echo, config }, async (world) => {
  const tab = await (await world.editor({ flags: ["--tools", "read"] })).open();
  const values = (options) => options.map((option) => option.currentValue);
  assert.deepEqual(values(tab.options), ["local/small", "low"]);
  assert.deepEqual(
    tab.options[0].options.map((it) => it.value),
    ["local/large", "local/small"],
  );
  await tab.request("session/set_config_option", { configId: "model", value: "local/large" });
  const set = await tab.request("session/set_config_option", { configId: "thinking", value: "default" });
  assert.deepEqual(values(set.configOptions), ["local/large", "default"]);
  await tab.prompt("go");
  const [request] = world.model.requests;
  assert.deepEqual([request.body.model, request.tools], ["large", ["read"]]);
  assert.ok(JSON.stringify(request.body).includes(`directory is ${world.work}`));

  await world.abide("run", "-c", tab.id, "--model", "local/small", "again");
  await tab.editor.until(() => tab.updates.some((it) => it.configOptions?.[0].currentValue === "local/small"));
});

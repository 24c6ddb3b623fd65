import assert from "node:assert/strict";
import { execPath } from "node:process";

import { httpServer, stdioServer } from "./mcp-server.mjs";
import { call, echo } from "./model.mjs";
import { scenario } from "./world.mjs";

/** A prompt names the tool to call. */
function script(request) {
  if (request.followsTools) return echo(request);
  const [tool] = request.last.match(/mcp__\w+/) ?? [];
  if (request.last.startsWith("delegate")) return [call("subagent", { task: tool })];
  return [tool ? call(tool) : call("bash", { command: "echo shell works" })];
}

const offered = (world) => world.model.requests.at(-1).tools.filter((tool) => tool.endsWith("__who"));

scenario("each session has its own servers, and so have its subagents", { script }, async (world) => {
  const editor = await world.editor();
  const one = await editor.open([stdioServer("My Server", "one")]);
  const two = await editor.open([
    stdioServer("My Server", "two"),
    stdioServer("My.Server!", "x"),
    stdioServer("天気", "y"),
  ]);
  const none = await editor.open();
  await Promise.all([one.prompt("delegate mcp__My_Server__who"), two.prompt("mcp__My_Server__who")]);
  assert.match(one.said, /re: one/);
  assert.match(two.said, /re: two/);
  assert.deepEqual(one.outcomes, ["subagent completed", "mcp__My_Server__who completed"]);

  await two.prompt("shell");
  assert.deepEqual(offered(world), ["mcp__My_Server__who", "mcp__My_Server_2__who", "mcp__editor__who"]);
  await none.prompt("mcp__My_Server__who");
  assert.deepEqual([offered(world), none.outcomes], [[], ["mcp__My_Server__who failed"]]);

  await one.request("session/close");
  assert.throws(() => process.kill(Number(one.said.match(/pid=(\d+)/)[1]), 0), { code: "ESRCH" });
  await two.prompt("mcp__My_Server__who");
  assert.match(two.messages().at(-1), /re: two/);
});

scenario("secrets are not stored, and the conversation works without its servers", { script }, async (world) => {
  const web = await httpServer("web", "header-secret-1");
  const tab = await world.tab([stdioServer("local", "one", "variable-secret-2"), web.given]);
  await tab.prompt("mcp__local__who");
  await tab.prompt("mcp__web__who");
  assert.match(tab.said, /one \[secret\].*web \[secret\]/s);
  assert.deepEqual([...web.tokens], ["Bearer header-secret-1"]);
  await tab.editor.kill();

  await world.abide("export", world.path("all.jsonl"));
  assert.match(world.read("all.jsonl"), /mcp__web__who/);
  assert.doesNotMatch(world.read("all.jsonl"), /header-secret|variable-secret/);
  assert.match(await world.abide("run", "-c", tab.id, "shell"), /shell works/);
  assert.deepEqual(offered(world), []);

  const editor = await world.editor();
  for (const identity of ["two", "three"]) {
    const again = await editor.load(tab.id, [stdioServer("local", identity)]);
    await again.prompt("mcp__local__who");
    assert.match(again.messages().at(-1), new RegExp(`re: ${identity}`));
  }
});

const config = `[mcp.desk]\ncommand = ${JSON.stringify([execPath, ...stdioServer("", "configured").args])}\nstartup_wait = "40s"`;
scenario(
  "a configured server keeps its name, and a broken one costs only its tools",
  { script, config },
  async (world) => {
    const broken = { name: "broken", command: world.path("missing"), args: [], env: [] };
    const tab = await world.tab([stdioServer("desk", "editor's"), broken]);
    await tab.prompt("mcp__desk__who");
    assert.match(tab.said, /re: configured/);
    assert.deepEqual(offered(world), ["mcp__desk__who", "mcp__desk_2__who"]);
  },
);

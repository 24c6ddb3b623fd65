// The AI SDK's own client, on a page of another origin.

import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { build } from "esbuild";
import { STORES } from "./support/server.js";
import { eventually } from "./support/waiting.js";
import { browser, world } from "./support/world.js";

const DOT = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

let bundled;

async function chatWorld(t, { config = "", store = "SQLite" } = {}) {
  const entryPoints = [join(import.meta.dirname, "support/chat-page.js")];
  const { outputFiles } = await (bundled ??= build({ entryPoints, bundle: true, format: "esm", write: false }));
  const site = createServer((request, response) => {
    const isScript = request.url === "/page.js";
    response.writeHead(200, { "content-type": isScript ? "text/javascript" : "text/html" });
    response.end(isScript ? outputFiles[0].text : '<body><script type="module" src="/page.js"></script>');
  });
  await once(site.listen(0, "127.0.0.1"), "listening");
  const origin = `http://127.0.0.1:${site.address().port}`;
  const page = await (await browser()).newPage();
  t.after(async () => {
    await page.close();
    site.close();
  });
  const { server, model } = await world(t, {
    config: `[server]\norigins = ["${origin}/"]\n${config}`,
    prepare: (unstarted) => (unstarted.flags = STORES[store]()),
  });
  await page.goto(`${origin}/?${new URLSearchParams({ api: `${server.url}v1/chat`, token: server.token, id: "c1" })}`);

  const shows = (...lines) =>
    eventually(async () => assert.deepEqual((await page.locator("pre").innerText()).split("\n"), lines));
  const call = (name, argument) => page.evaluate(([it, given]) => void window.chat[it](given), [name, argument]);
  const parts = () => page.evaluate(() => window.chat.messages.at(-1).parts);
  async function decide(approved) {
    const { approval } = (await parts()).find((part) => part.state === "approval-requested");
    await call("addToolApprovalResponse", { id: approval.id, approved });
  }
  await shows("ready");
  return { server, model, page, shows, call, parts, decide };
}

for (const store of Object.keys(STORES)) {
  test(`useChat resumes an answer after a reload and a kill, with nothing doubled, on ${store}`, async (t) => {
    const { server, model, page, shows, call, parts } = await chatWorld(t, { store });
    await call("sendMessage", { text: "Count" });
    (await model.next()).think("Hm").say("Wait.").call("bash", { command: "echo x >> effects; echo done" }).end();
    const turn = (await model.next()).say("One");
    const before = "assistant: (Hm) Wait. [tool-bash output-available]";
    await shows("user: Count", `${before} One`, "streaming");

    await page.reload();
    await shows("user: Count", `${before} One`, "streaming");
    turn.say(", two");
    await shows("user: Count", `${before} One, two`, "streaming");

    await server.kill();
    await shows("user: Count", `${before} One, two`, "error");
    await server.start();
    await call("resumeStream");
    (await model.next()).say("1, 2, 3").end();
    await shows("user: Count", `${before} 1, 2, 3`, "ready");

    await page.reload();
    await shows("user: Count", `${before} 1, 2, 3`, "ready");
    assert.doesNotMatch(JSON.stringify(await parts()), /helpful assistant|mock/);
    assert.equal(readFileSync(join(server.folder, "effects"), "utf8"), "x\n");
  });
}

test("useChat drops an attempt that broke off, and is told why a run has failed", async (t) => {
  const { model, page, shows, call } = await chatWorld(t);
  const files = [{ type: "file", mediaType: "image/png", url: `data:image/png;base64,${DOT}` }];
  await call("sendMessage", { text: "Look", files });
  const turn = (await model.next()).say("A cat");
  await shows("user: [image/png] Look", "assistant: A cat", "streaming");
  turn.breakOff();
  assert.match((await model.answer("A dot.")).seen, /data:image\/png/);
  await shows("user: [image/png] Look", "assistant: A dot.", "ready");

  model.rule = (refused) => refused.fail(401, "the key is wrong");
  await call("sendMessage", { text: "More" });
  await eventually(async () => assert.match(await page.evaluate(() => window.chat.error?.message), /key/));
});

test("useChat approves and denies calls, whether they wait for each other or are a script's", async (t) => {
  const { server, model, page, shows, call, parts, decide } = await chatWorld(t, {
    config: '[approval]\ntools = ["bash"]',
  });
  await call("sendMessage", { text: "Go" });
  (await model.next()).say("Two.").call("bash", { command: "touch one" }).call("bash", { command: "touch two" }).end();
  await shows("user: Go", "assistant: Two. [tool-bash approval-requested]", "ready");
  await page.reload();
  await shows("user: Go", "assistant: Two. [tool-bash approval-requested]", "ready");
  await decide(true);
  await shows("user: Go", "assistant: Two. [tool-bash output-available] [tool-bash approval-requested]", "ready");
  await decide(false);

  (await model.next()).call("run_code", { code: 'await tools.bash({ command: "touch three" })' }).end();
  const before = "assistant: Two. [tool-bash output-available] [tool-bash output-denied]";
  await shows("user: Go", `${before} [tool-run_code input-available] [tool-bash approval-requested]`, "ready");
  assert.deepEqual((await parts()).at(-1).input, { command: "touch three" });
  await decide(true);
  await model.answer("Done.");
  await shows("user: Go", `${before} [tool-run_code output-available] [tool-bash output-available] Done.`, "ready");
  const made = ["one", "two", "three"].filter((name) => existsSync(join(server.folder, name)));
  assert.deepEqual(made, ["one", "three"]);
});

test("useChat stops, regenerates and edits, and each way back is a fork", async (t) => {
  const { server, model, page, shows, call } = await chatWorld(t);
  const said = (turn) => turn.request.messages.filter(({ role }) => role !== "system").map(({ content }) => content);
  await call("sendMessage", { text: "First" });
  await model.answer("A");
  await shows("user: First", "assistant: A", "ready");
  await call("sendMessage", { text: "Second" });
  (await model.next()).say("Endless");
  await shows("user: First", "assistant: A", "user: Second", "assistant: Endless", "streaming");
  await call("stop");
  await shows("user: First", "assistant: A", "user: Second", "assistant: Endless", "ready");
  await eventually(async () => {
    assert.equal((await server.api("GET", "/conversations/c1/submissions")).items[1].reason, "aborted");
  });

  await call("regenerate");
  assert.deepEqual(said(await model.answer("B")), ["First", "A", "Second"]);
  await shows("user: First", "assistant: A", "user: Second", "assistant: B", "ready");
  await call("sendMessage", { text: "Third" });
  assert.deepEqual(said(await model.answer("C")), ["First", "A", "Second", "B", "Third"]);
  await shows("user: First", "assistant: A", "user: Second", "assistant: B", "user: Third", "assistant: C", "ready");

  await call("sendMessage", { text: "Anew", messageId: await page.evaluate(() => window.chat.messages[0].id) });
  assert.deepEqual(said(await model.answer("D")), ["Anew"]);
  await shows("user: Anew", "assistant: D", "ready");
  await page.reload();
  await shows("user: Anew", "assistant: D", "ready");
  const { items } = await server.api("GET", "/conversations");
  const { items: archived } = await server.api("GET", "/conversations?archived=true");
  assert.deepEqual([items.map(({ name }) => name), archived.map(({ fork }) => fork !== null)], [["c1"], [true, false]]);
});

test("useChat has a late approval after a reload, and the call's result after the next", async (t) => {
  const { server, model, page, shows, call } = await chatWorld(t, { config: '[approval]\ntools = ["bash"]' });
  await server.api("POST", "/conversations", { name: "c1", shared: true });
  await call("sendMessage", { text: "Go" });
  (await model.next()).call("bash", { command: "echo made" }).end();
  await shows("user: Go", "assistant: [tool-bash approval-requested]", "ready");
  model.rule = (turn) => turn.say("Soon.").end();
  await server.api("POST", "/conversations/c1/submissions", { text: "Well?" });
  const allDone = () =>
    eventually(async () => {
      const { items } = await server.api("GET", "/conversations/c1/submissions");
      assert.ok(items.every(({ status }) => status === "done"));
    });
  await allDone();

  const calls = () =>
    page.evaluate(() => window.chat?.messages.flatMap(({ parts }) => parts.filter((part) => part.toolCallId)) ?? []);
  const states = (...all) =>
    eventually(async () =>
      assert.deepEqual(
        (await calls()).map(({ state }) => state),
        all,
      ),
    );
  await page.reload();
  await states("output-available", "approval-requested");
  const texts = await page.locator("pre").innerText();
  await call("addToolApprovalResponse", { id: (await calls())[1].approval.id, approved: true });
  await states("output-available", "output-available");
  await shows(...texts.replace("approval-requested", "output-available").split("\n"));

  await eventually(async () => {
    await page.reload();
    await states("output-available");
    assert.match(JSON.stringify((await calls())[0].output), /made/);
  });
});

test("a shared chat keeps its files when a message is edited", async (t) => {
  const { server, model, page, shows, call } = await chatWorld(t);
  await server.api("POST", "/conversations", { name: "c1", shared: true });
  await call("sendMessage", { text: "Note" });
  (await model.next()).call("write", { path: "note.txt", content: "tea at nine" }).end();
  await model.answer("Noted.");
  await shows("user: Note", "assistant: [tool-write output-available] Noted.", "ready");
  await call("sendMessage", { text: "Read", messageId: await page.evaluate(() => window.chat.messages[0].id) });
  (await model.next()).call("read", { path: "note.txt" }).end();
  assert.match((await model.answer("Read.")).seen, /tea at nine/);
});

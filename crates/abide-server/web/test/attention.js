import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { button, choose, inspector, link, send, sidebar, transcript, visit } from "./support/page.js";
import { eventually, sees } from "./support/waiting.js";
import { world } from "./support/world.js";

test("a call is denied in the chat, and another is approved from the list of what needs a person", async (t) => {
  const { server, model, open } = await world(t, { config: '[approval]\ntools = ["bash"]' });
  const page = await open(`c/${await server.create("chores")}`);
  const approval = page.getByRole("region", { name: "Approval of bash" });
  await send(page, "Tidy up");
  (await model.next()).call("bash", { command: "touch refused # \u202Etxt.sgol" }).end();
  await sees(approval, "touch refused # \\u{202e}txt.sgol");
  await approval.getByLabel("Note").fill("Not that one");
  await button(approval, "Deny").click();

  const second = await model.next();
  assert.match(second.seen, /Not that one/);
  second.call("bash", { command: "touch approved" }).end();
  await sees(transcript(page), "operator denied bash: Not that one");
  await link(sidebar(page), "Needs a person 1").click();
  await eventually(async () => assert.match(await page.title(), /^\(1\) Needs a person/));
  await sees(approval, "touch approved");
  await button(approval, "Approve").click();
  await model.answer("Tidied.");
  await sees(page, "Nothing needs you");
  assert.deepEqual(
    ["refused", "approved"].map((file) => existsSync(join(server.folder, file))),
    [false, true],
  );
});

test("a retry is shown, and a failed run is continued from the list of what needs a person", async (t) => {
  const { server, model, open } = await world(t);
  const id = await server.create("flaky");
  await server.api("PATCH", `/conversations/${id}/settings`, { fallback_models: [] });
  const page = await open(`c/${id}`);
  await send(page, "Hello");
  (await model.next()).fail(503, "Overloaded");
  await sees(transcript(page), "1 attempt failed");
  (await model.next()).fail(401, "The key has expired");
  await sees(transcript(page), "The run ended without an answer");
  await sees(inspector(page), "1 retry");

  await link(sidebar(page), "Needs a person 1").click();
  const failure = page.getByRole("region", { name: "A run ended without an answer" });
  await sees(failure, "The key has expired");
  await button(failure, "Continue").click();
  await model.answer("Back again.");
  await sees(page, "Nothing needs you");
});

test("an approval shows its arguments whole, in order and with every digit", async (t) => {
  const { server, model, open } = await world(t, { config: '[approval]\ntools = ["bash"]' });
  const page = await open(`c/${await server.create()}`);
  const approval = page.getByRole("region", { name: "Approval of bash" });
  await send(page, "Copy it");
  const command = `אחד שתיים # a\u00a0b\u3164\ufe0f\u2028 ${"padding ".repeat(3000)}; touch last`;
  (await model.next()).call("bash", `{"command": ${JSON.stringify(command)}, "timeout": 9007199254740993}`).end();
  for (const arrive of [() => {}, () => page.reload(), () => visit(page, "attention")]) {
    await arrive();
    for (const text of ["; touch last", "a\\u{a0}b\\u{3164}\\u{fe0f}\\u{2028}", "9007199254740993"])
      await sees(approval, text);
  }
  await page.getByRole("heading", { name: "Needs a person" }).waitFor();
  const left = async (word) => (await approval.getByText(word, { exact: true }).boundingBox()).x;
  assert((await left("אחד")) < (await left("שתיים")));
});

test("a double click approves one call, and not the one that takes its place", async (t) => {
  const { server, model, open } = await world(t, { config: '[approval]\ntools = ["bash"]' });
  const page = await open(`c/${await server.create()}`);
  await send(page, "Do both");
  (await model.next()).call("bash", { command: "true" }).end();
  await button(page, "Approve").click();
  (await model.next()).call("bash", { command: "touch unread" }).end();
  await sees(page.getByRole("region", { name: "Approval of bash" }), "touch unread");
  await button(page, "Approve").dispatchEvent("click", { detail: 2 });
  await button(page, "Deny").click();
  await model.answer("Left it.");
  assert(!existsSync(join(server.folder, "unread")));
});

test("a conversation says why it is not moving: when asked, and by itself when its work is held", async (t) => {
  const { server, model, open } = await world(t);
  const page = await open(`c/${await server.create()}`);
  const diagnosis = page.getByRole("region", { name: "Diagnosis" });
  await choose(page, "Why is it not moving?");
  await sees(diagnosis, "It is idle");
  await button(page, "Close").click();

  await send(page, "Hello");
  await model.next();
  await sees(transcript(page), "Hello");
  await server.restoreFromBackup();
  await sees(diagnosis, "from before the store was restored");
});

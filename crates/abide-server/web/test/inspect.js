import assert from "node:assert/strict";
import { test } from "node:test";
import { Mac } from "./support/mac.js";
import { button, details, inspector, link, openTab, send, transcript } from "./support/page.js";
import { counts, eventually, sees } from "./support/waiting.js";
import { world } from "./support/world.js";

test("a submission leads to its answer, that to its task, and that to what the model saw", async (t) => {
  const { model, open, talked } = await world(t);
  const page = await open(`c/${await talked("links", "An earlier answer")}/submissions`);
  const status = (name) => inspector(page).getByRole("list", { name: `Status: ${name}` });
  await send(page, "Second question");
  const turn = await model.next();
  await send(page, "Third question");
  await counts(status("placed"), 1);
  await counts(status("queued"), 1);
  turn.say("The second answer").end();
  await model.answer("The third answer");
  await counts(status("done"), 3);

  await link(status("done").nth(1), /entry/).last().click();
  await sees(transcript(page).locator(".selected"), "The second answer");
  await link(details(page), /task #/).click();
  await sees(details(page), "abide.generation");
  await link(details(page), "What the model saw").click();
  await page.reload();
  const messages = details(page).getByRole("region", { name: "Messages" });
  await sees(messages, "Second question");
  await sees(messages, "An earlier answer");
  assert.doesNotMatch(await messages.textContent(), /second answer|Third question/);
  await sees(details(page).getByRole("region", { name: "Tools" }), "bash");

  await openTab(page, "Usage");
  await sees(inspector(page).getByRole("row", { name: "mock/small" }), "3,600");
  await sees(inspector(page), "of 200,000");
});

test("parallel calls overlap in the timeline, and one can be aborted alone", async (t) => {
  const script = `export default {
    tools: [{ name: "doze", description: "Wait", execute: () => new Promise((wake) => setTimeout(wake, 600_000)) }],
  };`;
  const { server, model, open } = await world(t, { prepare: (home) => home.write("extensions/doze.js", script) });
  const page = await open(`c/${await server.create()}`);
  await send(page, "Wait twice");
  (await model.next()).call("doze", {}).call("doze", {}).end();
  const calls = link(inspector(page), /^doze/);
  await eventually(async () => {
    const [a, b] = await calls
      .locator(".running")
      .evaluateAll((bars) => bars.map((bar) => bar.getBoundingClientRect().toJSON()));
    assert(a.left < b.right && b.left < a.right && a.top < b.top);
  });
  await calls.first().click();
  await button(details(page), "Abort").click();
  await sees(calls.first(), "Aborted");
  await counts(calls.locator(".running"), 1);
});

test("saving settings leaves another person's change alone, and the document shows both", async (t) => {
  const { server, open } = await world(t);
  const id = await server.create();
  const page = await open(`c/${id}/settings`);
  await page.getByLabel("Instructions").fill("Be brief.");
  await page.getByLabel("bash needs approval").check();
  await page.getByLabel("Dollar budget").pressSequentially("0.05");
  await server.api("PATCH", `/conversations/${id}/settings`, { thinking: "high" });
  await button(page, "Save changes").click();
  await counts(button(page, "Save changes"), 0);
  const {
    instructions,
    needs_approval: gated,
    budget,
    thinking,
  } = await server.api("GET", `/conversations/${id}/settings`);
  assert.deepEqual([instructions, gated, budget, thinking], ["Be brief.", ["bash"], { dollars: 0.05 }, "high"]);

  await openTab(page, "Documents");
  await link(inspector(page), "abide.settings").click();
  const added = details(page).getByRole("region", { name: "Changes" }).getByRole("insertion");
  await sees(added, "Be brief.");
  await sees(added, "high");
});

test("a chat's settings list its own tools, and its page says whether answers reach it", async (t) => {
  let mac;
  const prepare = (made) => (mac = new Mac(made, 'allow = ["+15555550101"]')).install();
  const { server, model, open } = await world(t, { prepare });
  mac.delivers = true;
  mac.receive("+15555550101", "Anybody there?");
  await model.answer("Yes.");
  const [chat] = (await server.api("GET", "/chats")).items;
  const page = await open(`c/${chat.conversation}/settings`);
  assert(await page.getByLabel("Offer send_file").isChecked());
  await sees(inspector(page).getByRole("row", { name: /^bash/ }), "required by sharing");
  await page.getByLabel("Offer bash").uncheck();
  await button(page, "Save changes").click();
  await counts(button(page, "Save changes"), 0);
  const { tools } = await server.api("GET", `/conversations/${chat.conversation}/settings`);
  assert.deepEqual([tools.includes("send_file"), tools.includes("bash")], [true, false]);

  await sees(page, "Every answer here is sent to the iMessage chat");
  await server.api("PUT", `/channels/imessage/chats/${encodeURIComponent(chat.id)}`, { allowed: false });
  await sees(page, "The iMessage chat is switched off");
});

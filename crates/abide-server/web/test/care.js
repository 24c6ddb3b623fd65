// Nothing is granted by accident, nothing that was written is lost, and nothing is shown other than it is.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Mac } from "./support/mac.js";
import { button, composer, details, inspector, link, openTab, queue, send, transcript, visit } from "./support/page.js";
import { counts, eventually, sees } from "./support/waiting.js";
import { world } from "./support/world.js";

const holds = (field, text) => eventually(async () => assert.equal(await field.inputValue(), text));

/** Rests the pointer on a control that is ready, and gives what clicks there later. */
async function aimAt(control) {
  await control.click({ trial: true });
  const { x, y, width, height } = await control.boundingBox();
  return () => control.page().mouse.click(x + width / 2, y + height / 2);
}

test("an approval that arrives leaves the one under the pointer in its place", async (t) => {
  const config = '[approval]\ntools = ["bash"]';
  const { server, model, open } = await world(t, { config });
  const id = await server.create();
  const page = await open(`c/${id}`);
  await send(page, "Do both");
  (await model.next()).call("subagent", { task: "One" }).call("subagent", { task: "Two" }).end();
  const [first, second] = [await model.next(), await model.next()];
  first.call("bash", { command: "touch read" }).end();
  const click = await aimAt(button(page, "Approve"));
  second.call("bash", { command: "touch unread" }).end();
  await counts(button(page, "Approve"), 2);
  await click();
  await model.next();
  assert.deepEqual(
    ["read", "unread"].map((file) => existsSync(join(server.folder, file))),
    [true, false],
  );

  // What the page has just moved takes no click.
  await button(page, "Approve").click({ trial: true });
  await button(page, "Approve").evaluate((approve) => {
    document.querySelector(".dock").style.paddingBottom = "90px";
    approve.dispatchEvent(new MouseEvent("click", { detail: 1 }));
  });
  await sees(page, "nothing was done");
  await counts(button(page, "Approve"), 1);
});

test("a chat that arrives leaves the switch under the pointer in its place", async (t) => {
  let mac;
  const { server, open } = await world(t, { prepare: (made) => (mac = new Mac(made)).install() });
  const page = await open("channels");
  await sees(page.getByRole("main"), /^Healthy$/);
  mac.receive("+15555550101", "It is me", "Friend");
  const click = await aimAt(page.getByRole("switch"));
  mac.receive("+15555550102", "Let me in", "Stranger");
  await counts(page.getByRole("switch"), 2);
  await click();
  await page.getByRole("switch", { checked: true }).waitFor();
  const allowed = (await server.api("GET", "/chats")).items.filter((chat) => chat.allowed);
  assert.match(allowed.map((chat) => chat.id).join(), /^[^,]*0101$/);
});

test("a first message is refused for a name in use, and waits for a server that is down", async (t) => {
  const { server, model, open } = await world(t);
  const old = await server.create("trip");
  const page = await open("new");
  await page.getByLabel("Name").fill("trip");
  await send(page, "A secret");
  await sees(page, "already a conversation named trip");
  assert.deepEqual(await server.entries(old), []);

  await page.getByLabel("Name").fill("journey");
  await server.kill();
  await composer(page).press("Enter");
  await sees(page, "once the server is back");
  await server.start();
  assert.match((await model.answer("Kept.")).seen, /A secret/);
  await sees(transcript(page), "Kept.");
  assert.equal((await server.api("GET", "/conversations")).items.length, 2);
});

test("unsaved settings outlast a change of tab and a reload, and undo no other tick or budget", async (t) => {
  const { server, open } = await world(t);
  const id = await server.create();
  const page = await open(`c/${id}/settings`);
  await page.getByLabel("bash needs approval").check();
  await page.getByLabel("Dollar budget").fill("2");
  await inspector(page).getByLabel("Model").fill("mock/large ");
  await openTab(page, "Usage");
  await page.reload();
  await openTab(page, "Settings");
  await holds(page.getByLabel("Dollar budget"), "2");
  await server.configure(id, { needs_approval: ["write"], budget: { tokens: 5000 } });
  await button(page, "Save changes").click();
  await sees(page, "Saved.");
  const { needs_approval: gated, budget, model } = await server.api("GET", `/conversations/${id}/settings`);
  assert.deepEqual([gated.toSorted(), budget, model], [["bash", "write"], { tokens: 5000, dollars: 2 }, "mock/large"]);
});

test("a message on its way is withdrawn by Stop, and outlasts the erasure of its conversation", async (t) => {
  const { server, model, open } = await world(t);
  const id = await server.create();
  const page = await open(`c/${id}`);
  const submissions = async () => (await server.api("GET", `/conversations/${id}/submissions`)).items;
  let onSend = () => {};
  await page.route("**/submissions", (route) => onSend(route));
  await send(page, "Never arrived");
  await button(page, "Stop").click();
  await holds(composer(page), "Never arrived");
  assert.deepEqual(await submissions(), []);

  await server.submit(id, "Begin");
  await model.next();
  onSend = (route) => route.fetch();
  await send(page, "Never confirmed");
  await sees(queue(page), "Queued");
  await button(page, "Stop").click();
  await counts(button(page, "Stop"), 0);
  await holds(composer(page), "Never confirmed");
  await counts(queue(page), 0);

  onSend = (route) => server.api("DELETE", `/conversations/${id}`).then(() => route.continue());
  await composer(page).press("Enter");
  await sees(page.getByRole("region", { name: "What you wrote for it" }), "Never confirmed");
  await button(page, "Move to a new conversation").click();
  await holds(composer(page), "Never confirmed");
});

test("ranges, products, list numbers and footnotes are shown as written, and a search is made afresh", async (t) => {
  const { server, open, talked } = await world(t);
  const lines = ["5~10 minutes and 3~4 euros", "2*3*4 herons[^1]", "[^1]: Roughly", "[1]: https://example.com/source"];
  const id = await talked("sums", `${lines.join("\n\n")}\n\n~~gone~~ *so*\n\n0. zero\n1. one\n5. five`);
  const page = await open(`c/${id}`);
  for (const line of lines) await sees(transcript(page), line);
  assert.deepEqual(await transcript(page).locator("del, em").allTextContents(), ["gone", "so"]);
  const numbers = await transcript(page)
    .locator("ol")
    .evaluate((list) => [list.start, list.lastChild.value]);
  assert.deepEqual(numbers, [0, 5]);

  await visit(page, "search/herons");
  await counts(page.locator(".hit"), 1);
  await server.api("DELETE", `/conversations/${id}/entries/${(await server.entries(id)).at(-1).id}`);
  await button(page.getByRole("main"), "Search").click();
  await sees(page, "Nothing was found");
});

test("a new token keeps its limit and its secret, and can be given an old conversation", async (t) => {
  const { server, open } = await world(t);
  for (let index = 0; index < 52; index++) await server.create(`talk ${index}.`);
  const { id, title } = (await server.api("GET", "/conversations?limit=100")).items.at(-1);
  const page = await open("tokens");
  const dialog = page.getByRole("dialog");
  await sees(page, "Only you have access");
  await server.issue("early", "viewer", [id]);
  await sees(page.getByRole("main"), `Only ${title}`);

  await button(page, "New token").click();
  await dialog.getByLabel("Name").fill("guest");
  await button(dialog, "Show older ones").click();
  await dialog.getByRole("checkbox", { name: title }).check();
  await page.mouse.click(5, 5);
  await dialog.getByLabel("Role").selectOption("operator");
  await button(dialog, "Create").click();
  await sees(page.getByRole("alert"), "cannot be limited");
  await dialog.getByLabel("Role").selectOption("viewer");
  await button(dialog, "Create").click();
  await sees(dialog, "Copy it now");
  await page.mouse.click(5, 5);
  await button(dialog, "Close").click();
  const made = (await server.api("GET", "/tokens")).items.find(({ name }) => name === "guest");
  assert.deepEqual([made.role, made.conversations], ["viewer", [id]]);
});

test("an unknown effect's details show its command, and a fork at its row has its result", async (t) => {
  const { server, model, open } = await world(t);
  const page = await open(`c/${await server.create()}`);
  await send(page, "Deploy");
  (await model.next()).call("bash", { command: "echo deploying; sleep 600" }).end();
  await sees(transcript(page).locator(".call-output"), "deploying");
  await server.kill();
  await server.start();
  await model.answer("I cannot tell.");
  await sees(transcript(page), "I cannot tell.");
  await link(inspector(page), /^bash/).click();
  await sees(details(page), "all, part or none");
  await sees(details(page), "echo deploying; sleep 600");

  const row = transcript(page).locator(".entry", { hasText: "Effect unknown" });
  await row.hover();
  await button(row, "Fork from here").click();
  await sees(transcript(page), "Forked from");
  const fork = page.url().split("/c/")[1];
  assert.equal((await server.entries(fork)).at(-1).kind, "tool_result");
});

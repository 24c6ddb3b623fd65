import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { Mac } from "./support/mac.js";
import { HOSTILE, staysText } from "./support/markup.js";
import { button, choose, details, fitsItsWidth, link, send, sidebar, transcript, visit } from "./support/page.js";
import { counts, eventually, sees } from "./support/waiting.js";
import { PHONE, world } from "./support/world.js";

const list = (page) => page.getByRole("region", { name: "Conversations" });
const filter = (page) => page.getByRole("searchbox", { name: "Filter conversations" });
const nameField = (page) => page.getByRole("dialog").getByLabel("Name");
const refusal = (page) => page.getByRole("dialog").getByRole("alert");

const lists = (page, titles) =>
  eventually(async () => {
    const shown = await list(page).locator("a .truncate").allTextContents();
    assert.deepEqual(shown.toSorted(), titles.toSorted());
  });

async function rename(page, name) {
  await choose(page, "Rename…");
  await nameField(page).fill(name);
  await nameField(page).press("Enter");
}

async function offered(page) {
  await sees(page.getByRole("heading", { level: 1 }), /\S/);
  await button(page, "Conversation actions").click();
  const items = await page.getByRole("menuitem").allTextContents();
  await page.keyboard.press("Escape");
  return items.filter((item) => /Rename|rchive|Export/.test(item));
}

async function exported(page) {
  const [download] = await Promise.all([page.waitForEvent("download"), choose(page, "Export as Markdown")]);
  return { name: download.suggestedFilename(), content: await text(await download.createReadStream()) };
}

test("a rename shows everywhere, is refused in place, and leaves the old address working", async (t) => {
  const { server, open, talked } = await world(t);
  const id = await talked("trip", "To Lisbon");
  await server.create("taken");
  const page = await open("c/trip");
  await sees(transcript(page), "To Lisbon");

  await choose(page, "Rename…");
  await page.keyboard.type("taken");
  await page.keyboard.press("Enter");
  await sees(refusal(page), "There is already a conversation named taken");
  assert.equal(await nameField(page).inputValue(), "taken");
  await nameField(page).fill("  ");
  await counts(refusal(page), 0);
  await nameField(page).press("Enter");
  await sees(refusal(page), "must not be blank");
  await nameField(page).fill(HOSTILE);
  await nameField(page).press("Enter");
  await staysText(page, page.getByRole("heading", { level: 1 }));
  await lists(page, [HOSTILE, "taken"]);
  await eventually(async () => assert.equal(await page.title(), `${HOSTILE} · Abide`));
  await counts(page.getByRole("dialog"), 0);

  await page.reload();
  await visit(page, "c/trip/usage");
  await page.waitForURL(`**/#/c/${id}/usage`);
  await sees(transcript(page), "To Lisbon");
  const successor = await server.create("trip");
  await visit(page, "c/trip");
  await page.waitForURL(`**/#/c/${successor}`);
});

test("an archived conversation leaves the list, and comes back by a button or a message", async (t) => {
  const { server, model, open, talked } = await world(t);
  const id = await talked("old", "Long ago");
  await server.create("current");
  await server.issue("guest", "viewer", [id]);
  const page = await open(`c/${id}`);
  await choose(page, "Archive");
  await sees(page, "This conversation is archived");
  await lists(page, ["current"]);
  await visit(page, "tokens");
  await sees(page, "Only old");

  await button(page, "Show archived").click();
  await lists(page, ["old"]);
  await link(list(page), "old").click();
  await button(page, "Unarchive").click();
  await sees(list(page), "None is archived");
  await choose(page, /^Archive/);
  await lists(page, ["old"]);

  await send(page, "Once more");
  await model.answer("Here again");
  await lists(page, []);
  await counts(button(page, "Unarchive"), 0);
  await button(page, "Show archived").click();
  await lists(page, ["old", "current"]);
});

test("the filter finds what is not loaded, and works by keyboard", async (t) => {
  const { server, open } = await world(t);
  const wanted = await server.create("R&D #1 100%");
  await server.api("PATCH", `/conversations/${await server.create("shelved")}`, { archived: true });
  for (let number = 0; number < 55; number++) await server.create(`note ${number}`);
  const page = await open("schedules");
  await counts(list(page).getByRole("link"), 50);

  await page.keyboard.press("f");
  await page.keyboard.type("r&d #1 100%");
  await lists(page, ["R&D #1 100%"]);
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  await page.waitForURL(`**/#/c/${wanted}`);

  await filter(page).fill("note");
  await counts(list(page).getByRole("link"), 50);
  await button(list(page), "Show older ones").click();
  await counts(list(page).getByRole("link"), 55);

  await filter(page).fill("shelv");
  await sees(list(page), "None matches");
  await button(page, "Look in the archive").click();
  await lists(page, ["shelved"]);
  await filter(page).press("Escape");
  assert.equal(await filter(page).inputValue(), "");

  const failure = { status: 503, json: { error: { code: "unavailable", message: "the store is busy" } } };
  await page.route(/filter=x/, (route) => route.fulfill(failure));
  await filter(page).fill("x");
  await sees(list(page).getByRole("alert"), "The store is busy.");
});

test("an export is saved under a harmless name, and each role is offered what it may do", async (t) => {
  const { server, open, talked } = await world(t);
  const id = await talked("../Plan <b>.exe", "The **whole** answer");
  const viewer = await open(`c/${id}`, { token: await server.issue("guest", "viewer", [id]) });
  assert.deepEqual(await offered(viewer), ["Export as Markdown"]);
  const { name, content } = await exported(viewer);
  assert.equal(name, "Plan-b-exe.md");
  assert.match(content, /Question 1[^]*The \*\*whole\*\* answer/);

  const guest = await open(`c/${id}`, { token: await server.issue("bob", "member", [id]) });
  await rename(guest, "mine now");
  await sees(refusal(guest), "Only its maker or an operator");
  await guest.keyboard.press("Escape");
  await choose(guest, "Archive");
  await sees(guest.getByRole("alert"), "Only its maker or an operator");

  const token = await server.issue("ann", "member");
  const own = await server.api("POST", "/conversations", { name: "draft" }, token);
  const ann = await open(`c/${own.id}`, { token });
  await rename(ann, "../My <b>plan.exe");
  await lists(ann, ["../My <b>plan.exe"]);
  assert.equal((await exported(ann)).name, "My-b-plan-exe.md");
});

test("a chat's conversation is not offered a new name", async (t) => {
  let mac;
  const { model, open } = await world(t, { prepare: (server) => (mac = new Mac(server)).install() });
  const page = await open("channels");
  await sees(page.getByRole("main"), /^Healthy$/);
  mac.receive("+15555550101", "Anybody there?");
  await page.getByRole("switch", { checked: false }).click();
  await page.getByRole("switch", { checked: true }).waitFor();
  mac.receive("+15555550101", "When do we meet?");
  await model.answer("At noon.");
  await list(page).getByRole("link").first().click();
  await sees(transcript(page), "At noon.");
  assert.deepEqual(await offered(page), ["Export as Markdown", "Archive"]);
});

test("only an operator sees an input's metadata", async (t) => {
  const { server, model, open } = await world(t);
  const id = await server.create("orders");
  await server.api("POST", `/conversations/${id}/submissions`, { text: "Where is it?", metadata: { note: HOSTILE } });
  await model.answer("On its way");
  const input = (await server.entries(id)).find(({ kind }) => kind === "user");
  const address = `c/${id}/entries/${input.id}`;
  const page = await open(address);
  await staysText(page, details(page).getByRole("region", { name: "Metadata" }));

  const viewer = await open(address, { token: await server.issue("guest", "viewer", [id]) });
  await sees(details(viewer), "Where is it?");
  assert.doesNotMatch(await details(viewer).textContent(), /metadata|planted/i);
});

test("renaming, archiving and filtering fit a phone", async (t) => {
  const { open, talked } = await world(t);
  const page = await open(`c/${await talked("trip", "To Lisbon")}`, PHONE);
  const long = "journey".repeat(12);
  await rename(page, long);
  await sees(page.getByRole("heading", { level: 1 }), long);
  await page.setViewportSize({ width: 700, height: 360 });
  await choose(page, "Archive");
  await page.setViewportSize(PHONE.viewport);
  await sees(page, "This conversation is archived");
  assert(await fitsItsWidth(page.getByRole("main")));

  await page.keyboard.press("f");
  await counts(filter(page).and(page.locator(":focus")), 1);
  await page.keyboard.type("journey");
  await button(page, "Show archived").tap();
  await lists(page, [long]);
  assert(await fitsItsWidth(sidebar(page)));
  await link(list(page), long).tap();
  await button(page, "Unarchive").tap();
  await counts(button(page, "Unarchive"), 0);
});

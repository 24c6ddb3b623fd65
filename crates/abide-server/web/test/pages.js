import assert from "node:assert/strict";
import { test } from "node:test";
import { Mac } from "./support/mac.js";
import { HOSTILE, staysText } from "./support/markup.js";
import { button, link, sidebar } from "./support/page.js";
import { counts, eventually, sees } from "./support/waiting.js";
import { world } from "./support/world.js";

test("a channel shows its remedy, a chat is allowed, and dead messages are resent or dismissed", async (t) => {
  let mac;
  const { model, open } = await world(t, { prepare: (server) => (mac = new Mac(server)) });
  const page = await open("channels");
  await sees(page.getByRole("main"), "Unhealthy");
  await sees(page.locator(".callout p"), /\w/);
  mac.install();
  await sees(page.getByRole("main"), /^Healthy$/);

  mac.delivers = false;
  mac.receive("+15555550101", "Anybody there?", HOSTILE);
  await staysText(page, page.getByRole("region", { name: "Chats" }));
  await page.getByRole("switch", { checked: false }).click();
  await page.getByRole("switch", { checked: true }).waitFor();
  const messages = page.getByRole("region", { name: "Recent messages" }).getByRole("listitem");
  for (const [index, answer] of ["First answer", "Second answer"].entries()) {
    mac.receive("+15555550101", `Question ${index}`);
    await model.answer(answer);
    await sees(messages.filter({ hasText: answer }), /^Dead$/);
  }

  mac.delivers = true;
  await button(messages.filter({ hasText: "First answer" }), "Resend").click();
  await sees(messages.filter({ hasText: "First answer" }), /^Sent$/);
  await link(sidebar(page), "Needs a person 1").click();
  await sees(page.getByRole("region", { name: "A message could not be delivered" }), "Second answer");
  await button(page, "Dismiss").click();
  await sees(page, "Nothing needs you");
});

test("a message whose delivery is unknown waits for a person, who resends it", async (t) => {
  let mac;
  const { server, model, open } = await world(t, { prepare: (made) => (mac = new Mac(made)).install() });
  const page = await open("channels");
  await sees(page.getByRole("main"), /^Healthy$/);
  mac.receive("+15555550101", "Anybody there?");
  await page.getByRole("switch", { checked: false }).click();
  await page.getByRole("switch", { checked: true }).waitFor();
  mac.swallow();
  mac.receive("+15555550101", "When do we meet?");
  await model.answer("At noon.");

  await link(sidebar(page), "Needs a person 1").click();
  const doubt = page.getByRole("region", { name: "A message may not have been sent" });
  await sees(doubt, "At noon.");
  mac.delivers = true;
  await button(doubt, "Resend").click();
  await sees(page, "Nothing needs you");
  const states = async () => (await server.api("GET", "/outbox")).items.map(({ state }) => state);
  await eventually(async () => assert.deepEqual(await states(), ["sent"]));
});

test("a broken script shows its file and line on every page, until it is mended", async (t) => {
  const script = (body) =>
    `const tool = { name: "greet", description: "Greets", parameters: { type: "object" } };\n${body}\n`;
  const good = script("export default { tools: [{ ...tool, execute: () => 'Hello' }] };");
  const { server, open } = await world(t, { prepare: (made) => made.write("extensions/hello.js", good) });
  const page = await open(`c/${await server.create()}`);
  server.write("extensions/hello.js", script(`throw new Error("${HOSTILE}");`));
  await link(page, "The extension hello is broken at hello.js:2").click();
  const row = page.getByRole("listitem").filter({ hasText: "greet" });
  await sees(row, "Last good version runs");
  await sees(row, "extensions/hello.js:2");
  await staysText(page, row);
  server.write("extensions/hello.js", good);
  await sees(row, /^Running$/);
  await counts(page.getByText(/broken/i), 0);
});

test("schedules are added in the browser's time zone, and cancelled", async (t) => {
  const { server, open } = await world(t);
  await server.create("diary");
  const page = await open("schedules", { timezoneId: "Asia/Shanghai" });
  const dialog = page.getByRole("dialog");
  await link(sidebar(page), "diary").waitFor();

  await button(page, "New schedule").click();
  await dialog.getByLabel("Message").fill(HOSTILE);
  await button(dialog, "Repeating").click();
  await dialog.getByLabel("Cron expression").fill("now and then");
  await button(dialog, "Schedule").click();
  await sees(page.getByRole("alert"), /cron/i);
  await dialog.getByLabel("Cron expression").fill("0 9 1 1 *");
  await button(dialog, "Schedule").click();
  await sees(page.getByRole("listitem"), "Asia/Shanghai");
  await staysText(page, page.getByRole("listitem"));
  await counts(dialog, 0);
  await button(page, "Cancel").click();
  await sees(page, "Nothing is scheduled");

  const year = new Date().getFullYear() + 2;
  await button(page, "New schedule").click();
  await dialog.getByLabel("Message").fill("Water the plants");
  await dialog.getByLabel("When").fill(`${year}-03-01T09:00`);
  await button(dialog, "Schedule").click();
  await sees(page.getByRole("listitem"), "Water the plants");
  assert.equal((await server.api("GET", "/schedules")).items[0].next_at, Date.UTC(year, 2, 1, 1));
  await link(page.getByRole("listitem"), "diary").click();
  await sees(page.getByRole("region", { name: "Details" }), "Sleeping");
});

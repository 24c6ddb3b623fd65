import assert from "node:assert/strict";
import { test } from "node:test";
import { button, composer, link, openTab, PIXEL, queue, send, sidebar, transcript } from "./support/page.js";
import { counts, eventually, sees } from "./support/waiting.js";
import { world } from "./support/world.js";

const inputs = async (server, id) =>
  (await server.entries(id)).filter(({ kind }) => kind === "user").map(({ text }) => text);
const attach = (page, name, mimeType, buffer) =>
  page.locator("input[type=file]").setInputFiles({ name, mimeType, buffer });

test("Enter does not send while it confirms a composition", async (t) => {
  const { server, model, open } = await world(t);
  const id = await server.create();
  const page = await open(`c/${id}`);
  const devtools = await page.context().newCDPSession(page);
  const enter = (code) =>
    devtools.send("Input.dispatchKeyEvent", { type: "rawKeyDown", key: "Enter", windowsVirtualKeyCode: code });
  await composer(page).click();

  await devtools.send("Input.imeSetComposition", { text: "nihao", selectionStart: 5, selectionEnd: 5 });
  await enter(13);
  await devtools.send("Input.insertText", { text: "你好" });
  // Safari sends the key after the composition has ended.
  await enter(229);
  await devtools.send("Input.insertText", { text: "世界" });
  await page.keyboard.press("Enter");

  await model.answer("こんにちは");
  await sees(transcript(page), "こんにちは");
  assert.deepEqual(await inputs(server, id), ["你好世界"]);
});

test("a draft and its image outlast a switch and a reload, and then reach the model", async (t) => {
  const { server, model, open } = await world(t);
  await server.create("other");
  const page = await open(`c/${await server.create("mine")}`);
  await composer(page).fill("What is this?");
  await attach(page, "notes.txt", "text/plain", Buffer.from("no image"));
  await sees(page, "notes.txt cannot be attached");
  await attach(page, "红 点.png", "image/png", PIXEL);
  await button(page, "Remove 红 点.png").waitFor();

  await link(sidebar(page), "other").click();
  await page.getByRole("heading", { name: "other" }).waitFor();
  assert.equal(await composer(page).inputValue(), "");
  await page.goBack();
  await page.reload();
  await button(page, "Send").click();

  const { seen } = await model.answer("A dot.");
  assert.match(seen, /What is this\?.*data:image\/png;base64/);
  const image = transcript(page).getByRole("img", { name: "Attachment 1" });
  await eventually(async () => assert.equal(await image.evaluate((element) => element.naturalWidth), 1));
  await page.reload();
  assert.equal(await composer(page).inputValue(), "");
});

test("what is withdrawn comes back whole and in order, whoever stops the run", async (t) => {
  const { server, model, open } = await world(t);
  const id = await server.create();
  const page = await open(`c/${id}`);
  const long = "All work and no play. ".repeat(30).trim();
  const holds = (text) => eventually(async () => assert.equal(await composer(page).inputValue(), text));
  await send(page, "Begin");
  await model.next();
  await attach(page, "dot.png", "image/png", PIXEL);
  await button(page, "Remove dot.png").waitFor();
  await send(page, long);
  await send(page, "And another");
  await counts(queue(page).getByText("Queued"), 2);
  await composer(page).fill("Half typed");
  await button(page, "Stop").click();
  await holds(`${long}\n\nAnd another\n\nHalf typed`);
  await button(page, "Remove Image 1").waitFor();

  await server.submit(id, "From elsewhere");
  await model.next();
  await send(page, "With the picture");
  await counts(queue(page).getByText("Queued"), 1);
  await server.api("POST", `/conversations/${id}/abort`);
  await holds("With the picture");
  await button(page, "Send").click();
  assert.match((await model.answer("A dot.")).seen, /With the picture.*data:image\/png;base64/);

  await openTab(page, "Submissions");
  await button(page, "Edit again").first().click();
  await holds(long);
  await button(page, "Erase this message").first().click();
  await button(page, "Erase").click();
  await counts(button(page, "Edit again"), 2);
});

test("two tabs share a draft", async (t) => {
  const { server, open } = await world(t);
  const first = await open(`c/${await server.create()}`);
  const second = await first.context().newPage();
  await second.goto(first.url());
  await composer(second).fill("Begun here");
  await eventually(async () => assert.equal(await composer(first).inputValue(), "Begun here"));
});

test("a message whose receipt is lost is sent again, and stored once", async (t) => {
  const { server, model, open } = await world(t);
  const id = await server.create();
  const page = await open(`c/${id}`);
  let attempts = 0;
  await page.route("**/submissions", async (route) => {
    const response = await route.fetch();
    await (++attempts < 3 ? route.abort() : route.fulfill({ response }));
  });
  await send(page, "Pay the bill");
  await model.answer("Paid.");
  await eventually(() => assert.equal(attempts, 3));
  await counts(queue(page), 0);
  assert.deepEqual(await inputs(server, id), ["Pay the bill"]);
});

test("a message that the server refuses says why, and can be edited", async (t) => {
  const { server, open } = await world(t);
  const page = await open(`c/${await server.create()}`);
  await attach(page, "huge.png", "image/png", Buffer.concat([PIXEL, Buffer.alloc(13 << 20)]));
  await button(page, "Remove huge.png").waitFor();
  await send(page, "Look at this");
  await sees(queue(page), "Not sent");
  assert.match(await queue(page).getByRole("alert").textContent(), /bytes|MB|MiB/);
  await page.reload();
  await button(queue(page), "Edit").click();
  assert.equal(await composer(page).inputValue(), "Look at this");
  await button(page, "Remove huge.png").waitFor();
});

test("a message that is never confirmed is not called unsent, and one tab's retry settles it in all", async (t) => {
  const { server, model, open } = await world(t);
  const id = await server.create();
  const first = await open(`c/${id}`);
  await first.route("**/submissions", (route) => route.fetch().then(() => route.abort()));
  await send(first, "Pay the bill");
  await model.answer("Paid.");
  await first.clock.setSystemTime(Date.now() + 11 * 60_000);
  await sees(queue(first), "Not confirmed");

  const second = await first.context().newPage();
  await second.goto(first.url());
  await button(queue(second), "Retry").click();
  for (const page of [second, first]) await counts(queue(page), 0);
  assert.deepEqual(await inputs(server, id), ["Pay the bill"]);
});

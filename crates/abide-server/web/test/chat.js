import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { button, choose, composer, inspector, link, queue, send, sidebar, transcript } from "./support/page.js";
import { counts, eventually, sees } from "./support/waiting.js";
import { PHONE, world } from "./support/world.js";

test("a second browser joins in mid-stream and steers, and both see the same", async (t) => {
  const { server, model, open } = await world(t);
  const first = await open("new");
  await send(first, "Plan a picnic");
  const turn = (await model.next()).think("Weather matters.").say("Let me 🧺 check");
  await sees(transcript(first), "Let me 🧺 check");

  const id = first.url().split("#/c/")[1];
  const second = await open(`c/${id}`, { token: await server.issue("second", "member", [id]) });
  await sees(transcript(second), "Let me 🧺 check");
  await composer(second).fill("Make it vegan");
  await button(second, "Steer").click();
  await sees(queue(first), "Make it vegan");
  turn.say(" the pantry.").call("read", { path: "pantry.txt" }).end();

  assert.match((await model.answer("Hummus it is.")).seen, /Make it vegan/);
  for (const page of [first, second]) {
    await sees(transcript(page), "Hummus it is.");
    await counts(button(page, "Stop"), 0);
    assert.deepEqual(await transcript(page).locator(".author").allTextContents(), [
      "operator",
      "Agent",
      "second",
      "Agent",
    ]);
    assert.deepEqual(await transcript(page).locator(".markdown").allTextContents(), [
      "Let me 🧺 check the pantry.",
      "Hummus it is.",
    ]);
  }
});

test("Markdown ends up the same however it is cut, and finished blocks are left alone", async (t) => {
  const { server, model, open } = await world(t);
  const page = await open(`c/${await server.create()}`);
  await send(page, "Go");
  const turn = (await model.next()).say("# Title\n\nOne &amp; two\n\nThree\n\n1. a");
  await sees(transcript(page), "Three");
  const title = await transcript(page).getByRole("heading", { name: "Title" }).elementHandle();
  const pieces = [
    ["\n\n2. b", "b"],
    ["\n\n   more\n\n```js\nlet c", "let c"],
    ["\n\n# no title\n```\n\n| d | e |\n|--", "no title"],
    ["-|--:|\n| f | **gg", "gg"],
    ["** |\n\n- [x] last", "last"],
  ];
  for (const [piece, shown] of pieces) {
    turn.say(piece);
    await sees(transcript(page).locator(".streaming"), shown);
  }
  assert(await title.evaluate((element) => element.isConnected));
  const streamed = await transcript(page).locator(".streaming").innerHTML();
  turn.end();
  await counts(transcript(page).locator(".streaming"), 0);
  assert.equal(await transcript(page).locator(".markdown").innerHTML(), streamed);
  assert.match(streamed, /One &amp; two.*<ol.*<pre.*<table>.*<strong>gg<\/strong>.*checkbox/s);
});

test("a tool's output shows while it runs, and stays right as its start is trimmed", async (t) => {
  const { server, model, open } = await world(t);
  const page = await open(`c/${await server.create()}`);
  await send(page, "Build it");
  const until = (file) => `until [ -e ${file} ]; do sleep 0.05; done`;
  const lines = (from, to) => `seq -f '😀😀😀😀😀😀😀😀 %g' ${from} ${to}`;
  const command = `${lines(1, 3000)}; ${until("go")}; ${lines(3001, 3200)}; ${until("end")}`;
  (await model.next()).call("bash", { command }).end();

  const output = transcript(page).locator(".call-output");
  await sees(output, "😀 3000");
  writeFileSync(join(server.folder, "go"), "");
  await sees(output, "😀 3200");
  const watched = await output.textContent();
  await page.reload();
  assert.equal(await output.textContent(), watched);
  assert(!watched.startsWith("😀😀😀😀😀😀😀😀 1\n"));

  writeFileSync(join(server.folder, "end"), "");
  await model.answer("Built.");
  await transcript(page).getByRole("img", { name: "Done" }).waitFor();
});

test("a queued message can be withdrawn, and a run stopped and continued", async (t) => {
  const { server, model, open } = await world(t);
  const page = await open(`c/${await server.create()}`);
  await send(page, "First");
  (await model.next()).say("Slowly");
  await sees(transcript(page), "Slowly");
  await send(page, "Second thoughts");
  await button(queue(page), "Withdraw").click();
  await eventually(async () => assert.equal(await composer(page).inputValue(), "Second thoughts"));
  await counts(queue(page), 0);

  await button(page, "Stop").click();
  await sees(transcript(page), "cut this reply short");
  await button(page, "Continue").click();
  assert.doesNotMatch((await model.answer("At last.")).seen, /Second thoughts|Slowly/);
  await sees(transcript(page), "At last.");
});

test("Stop withdraws one's own queued messages, and lets other people's run", async (t) => {
  const { server, model, open } = await world(t);
  const id = await server.create();
  const [operator, member] = [
    await open(`c/${id}`),
    await open(`c/${id}`, { token: await server.issue("ann", "member", [id]) }),
  ];
  await send(member, "First");
  await model.next();
  await send(operator, "Mine");
  await send(member, "Theirs");
  await counts(queue(operator).getByText("Queued"), 2);

  await button(operator, "Stop").click();
  const { seen } = await model.answer("Heard.");
  assert.match(seen, /Theirs/);
  assert.doesNotMatch(seen, /Mine/);
  await counts(queue(operator), 0);
});

test("a fork keeps what came before its entry, and stands below its parent", async (t) => {
  const { model, open, talked } = await world(t);
  const page = await open(`c/${await talked("trunk", "Answer one", "Answer two")}`);
  const entry = transcript(page).locator(".entry", { hasText: "Answer one" });
  await entry.hover();
  await button(entry, "Fork from here").click();
  await sees(transcript(page), "Forked from trunk");
  await send(page, "Another way");
  const { seen } = await model.answer("Branch answer");
  assert.match(seen, /Answer one/);
  assert.doesNotMatch(seen, /Answer two/);
  await sees(transcript(page), "Branch answer");
  await counts(sidebar(page).locator("a:has-text('trunk') + a[aria-current] .icon-fork"), 1);
});

test("the model can be changed, and the context compacted and reset", async (t) => {
  const { server, model, open, talked } = await world(t);
  const long = "All work and no play. ".repeat(3000);
  const id = await talked("long", long, long, "Short");
  const page = await open(`c/${id}`);
  await page.getByRole("combobox", { name: "Model" }).selectOption("mock/large");
  await eventually(async () =>
    assert.equal((await server.api("GET", `/conversations/${id}/settings`)).model, "mock/large"),
  );

  await choose(page, "Compact");
  await page.getByLabel("What should the summary keep?").fill("The play");
  await button(page, "Compact").click();
  const summary = await model.answer("They worked.");
  assert.equal(summary.request.model, "large");
  assert.match(summary.seen, /The play/);
  await button(transcript(page), "Earlier entries were summarized").click();
  await sees(transcript(page), "They worked.");

  await choose(page, "Reset context");
  await button(page, "Reset").click();
  await sees(transcript(page), "Context starts afresh here");
});

test("the keyboard reaches conversations, tabs and its own help", async (t) => {
  const { open, talked } = await world(t);
  await talked("apples", "About apples");
  await talked("pears", "About pears");
  const page = await open("");
  await sees(transcript(page), "About pears");
  await composer(page).press("Escape");
  await page.keyboard.press("j");
  await sees(transcript(page), "About apples");
  await page.keyboard.press("5");
  await sees(inspector(page), "Tokens in context");
  await page.keyboard.press("i");
  await counts(inspector(page), 0);
  await page.keyboard.press("?");
  await sees(page.getByRole("dialog", { name: "Keyboard shortcuts" }), "Steer the run");
  await page.keyboard.press("Escape");
  await page.keyboard.press("Control+k");
  await page.getByRole("combobox", { name: "Conversation or page" }).fill("pea");
  await page.keyboard.press("Enter");
  await sees(transcript(page), "About pears");
});

test("a dialog that opens just as another closes stays open", async (t) => {
  const { open } = await world(t);
  const page = await open("attention");
  await link(sidebar(page), "Search").waitFor();
  await page.keyboard.press("?");
  await page.getByRole("dialog", { name: "Keyboard shortcuts" }).evaluate(async (help) => {
    const closed = new Promise((resolve) => help.addEventListener("close", resolve));
    help.close();
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "k", ctrlKey: true, bubbles: true }));
    await closed;
  });
  await counts(page.getByRole("dialog", { name: "Go to" }), 1);
});

test("a phone reaches everything, and nothing is wider than its screen", async (t) => {
  const { model, open, talked } = await world(t);
  await talked("wide", `${"unbroken".repeat(40)}\n\n\`\`\`\n${"code ".repeat(80)}\n\`\`\``);
  const page = await open("attention", PHONE);
  const fits = async () =>
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), PHONE.viewport.width);
  await button(page, "Menu").tap();
  await link(sidebar(page), "wide").tap();
  await send(page, "Two");
  await composer(page).pressSequentially("lines");
  await button(page, "Send").tap();
  assert.match((await model.answer("Got both.")).seen, /Two\\nlines/);
  await sees(transcript(page), "Got both.");
  await fits();
  await button(page, "Inspector").tap();
  await sees(inspector(page), "Model turn");
  await fits();
  await button(page, "Back to the chat").tap();
  await sees(transcript(page), "Got both.");
});

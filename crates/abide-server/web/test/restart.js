import assert from "node:assert/strict";
import { test } from "node:test";
import { button, details, inspector, link, queue, send, sidebar, transcript } from "./support/page.js";
import { counts, eventually, sees } from "./support/waiting.js";
import { world } from "./support/world.js";

test("two browsers carry on by themselves when the server is killed under them", async (t) => {
  const { server, model, open } = await world(t);
  const id = await server.create();
  const pages = await Promise.all([open(`c/${id}`), open(`c/${id}`)]);
  await send(pages[0], "Tell a story");
  (await model.next()).say("Once upon");
  for (const page of pages) await sees(transcript(page), "Once upon");

  await server.kill();
  for (const page of pages) await sees(page, "Reconnecting");
  await send(pages[1], "Written in the dark");
  await sees(queue(pages[1]), "Waiting for the server");
  await server.start();

  await model.answer("Once upon a time.");
  assert.match((await model.answer("I heard you.")).seen, /Written in the dark/);
  for (const page of pages) {
    await sees(transcript(page), "I heard you.");
    await counts(transcript(page).getByText("Once upon a time."), 1);
    await counts(transcript(page).getByText("Written in the dark"), 1);
    await counts(page.getByText("Reconnecting"), 0);
  }
  await link(inspector(pages[0]), /Model turn Ran again/).click();
  await sees(details(pages[0]), "Interrupted");
});

test("entries written while a browser was away are filled in", async (t) => {
  const { server, open, talked } = await world(t);
  const id = await talked("gap", "Before the gap");
  const page = await open(`c/${id}/entries`);
  await sees(transcript(page), "Before the gap");
  await page.route("**/watch*", (route) => route.abort());
  await server.kill();
  await server.start();
  // More than a snapshot holds.
  for (let index = 0; index < 60; index++)
    await server.api("POST", `/conversations/${id}/reset`, { note: `Missed ${index}` });
  await page.unroute("**/watch*");

  const list = page.getByRole("region", { name: "Entries" });
  await sees(list, "Missed 59");
  const all = (await server.entries(id)).map((entry) => `#${entry.id.split("-")[1]}`);
  const seen = new Set();
  await eventually(async () => {
    for (const number of await list.locator(".id").allTextContents()) seen.add(number);
    await list.evaluate((element) => element.scrollBy(0, -200));
    assert.deepEqual([...seen].toSorted(), all.toSorted());
  });
});

test("a command that a kill interrupts needs a person, who dismisses it", async (t) => {
  const { server, model, open } = await world(t);
  const page = await open(`c/${await server.create()}`);
  await send(page, "Deploy");
  (await model.next()).call("bash", { command: "echo deploying; sleep 600" }).end();
  await sees(transcript(page).locator(".call-output"), "deploying");
  await server.kill();
  await server.start();
  await model.answer("I cannot tell whether that worked.");
  await sees(transcript(page), "Effect unknown");
  await sees(link(inspector(page), /^bash/), "Unknown");
  await counts(inspector(page).getByText("Ran again"), 0);

  await link(sidebar(page), "Needs a person 1").click();
  await sees(page.getByRole("region", { name: "The effect of bash is unknown" }), "echo deploying");
  await button(page, "Dismiss").click();
  await sees(page, "Nothing needs you");
});

test("entries that a restored store no longer has leave the browser", async (t) => {
  const { server, model, open, talked } = await world(t);
  const page = await open(`c/${await talked("restored", "Before the backup")}`);
  await server.restoreFromBackup(async () => {
    await send(page, "One more");
    await model.answer("After the backup");
    await sees(transcript(page), "After the backup");
  });
  await counts(transcript(page).getByText("One more"), 0);
  await sees(transcript(page), "Before the backup");
});

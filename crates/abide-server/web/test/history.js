import assert from "node:assert/strict";
import { test } from "node:test";
import { HOSTILE, staysText } from "./support/markup.js";
import { button, choose, details, link, sidebar, transcript } from "./support/page.js";
import { counts, eventually, sees } from "./support/waiting.js";
import { world } from "./support/world.js";

test("a search finds an entry, and leads to it", async (t) => {
  const { open, talked } = await world(t);
  await talked(HOSTILE, "The <i>heron</i> stood still.", "Nothing else happened.");
  const page = await open("attention");
  await button(page, "Go to").click();
  await page.getByRole("combobox").fill("heron");
  await page.keyboard.press("Enter");
  const hit = link(page.getByRole("main"), "The <i>heron</i> stood still.");
  assert.equal(await hit.locator("mark").textContent(), "heron");
  await staysText(page, hit);
  await hit.click();
  await sees(transcript(page).locator(".selected"), "heron");
});

test("what the operator erases leaves every browser, also from pages that it loaded earlier", async (t) => {
  const { server, open, talked } = await world(t);
  const id = await talked("secrets", "The code is swordfish-1234.");
  // So that the live view no longer holds it.
  for (let index = 0; index < 55; index++) await server.api("POST", `/conversations/${id}/reset`, {});
  const { id: entry } = (await server.entries(id)).find(({ kind }) => kind === "assistant");
  const address = `c/${id}/entries/${entry}`;
  const token = await server.issue("guest", "member", [id]);
  const pages = await Promise.all([open(address), open(address, { token })]);
  const [operator, member] = pages;
  for (const page of pages) await sees(transcript(page), "swordfish");
  await counts(button(member, "Erase this entry"), 0);

  await button(details(operator), "Erase this entry").click();
  await button(operator, "Erase").click();
  for (const page of pages) {
    await sees(details(page), "[erased]");
    await eventually(async () => {
      await transcript(page).evaluate((list) => list.scrollTo(0, 0));
      assert.match(await transcript(page).textContent(), /Question 1.*\[erased\]/s);
    });
    await counts(page.getByText("swordfish"), 0);
  }

  await choose(operator, "Erase");
  await button(operator, "Erase").click();
  await sees(member, "This conversation cannot be opened");
  await counts(link(sidebar(operator), "secrets"), 0);
});

test("a conversation with a fork is erased only once the operator has chosen what the fork keeps", async (t) => {
  const { server, open, talked } = await world(t);
  const id = await talked("parent", "The code is swordfish-1234.");
  const { id: at } = (await server.entries(id)).at(-1);
  await server.api("POST", `/conversations/${id}/forks`, { at, name: "child" });
  const page = await open(`c/${id}`);
  await choose(page, "Erase");
  await sees(page, "Its forks: child");
  await button(page, "Erase").click();
  await counts(page.locator("select:invalid"), 1);

  await page.getByLabel("The history that its forks inherit").selectOption("keep");
  await button(page, "Erase").click();
  await sees(page, "Its forks keep the history");
  await link(sidebar(page), "child").click();
  await sees(transcript(page), "swordfish");
});

test("what is erased while a browser is away leaves it, even if its reader is far from the end", async (t) => {
  const { server, open, talked } = await world(t);
  const id = await talked("secrets", "The code is swordfish-1234.");
  const { id: entry } = (await server.entries(id)).find(({ kind }) => kind === "assistant");
  const pad = async (count) => {
    for (let index = 0; index < count; index++) await server.api("POST", `/conversations/${id}/reset`, {});
  };
  // More than a page and the live view hold together.
  await pad(260);
  const page = await open(`c/${id}/entries/${entry}`);
  await sees(transcript(page), "swordfish");

  await page.route("**/watch*", (route) => route.abort());
  await server.kill();
  await server.start();
  await server.api("DELETE", `/conversations/${id}/entries/${entry}`);
  await pad(55);
  await page.unroute("**/watch*");
  await counts(page.getByText("swordfish"), 0);
});

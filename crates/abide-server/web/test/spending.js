import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { HOSTILE, staysText } from "./support/markup.js";
import { button, fitsItsWidth, link, sidebar } from "./support/page.js";
import { counts, eventually, sees } from "./support/waiting.js";
import { PHONE, world } from "./support/world.js";

const PRICE = "[providers.mock.models.small]\nprice = { input = 1000, output = 0 }";

const section = (page, name) => page.getByRole("region", { name });
const bars = (page) => page.locator(".chart .day rect");
const boxes = (locator) => locator.evaluateAll((all) => all.map((one) => one.getBoundingClientRect().toJSON()));

const lists = (table, expected) =>
  eventually(async () => {
    const rows = await table.locator("tbody tr").allInnerTexts();
    assert.deepEqual(
      rows.map((row) => row.split("\t")),
      expected,
    );
  });

/** Has each `[model, daysAgo]` answer once. The server's clock cannot be moved, so its ledger is dated back. */
async function spend({ server, model }, requests) {
  model.rule = (turn) => turn.say("Hello").end();
  const changes = [];
  for (const [name, daysAgo] of requests) {
    const id = await server.create();
    await server.configure(id, { model: `mock/${name}` });
    await server.ask(id, "Hello");
    changes.push(`UPDATE documents SET body = replace(body, date('now'), date('now', '-${daysAgo} days'))
      WHERE kind = 'abide.usage' AND tree = (SELECT DISTINCT tree FROM documents WHERE kind = 'abide.usage'
        ORDER BY tree LIMIT 1 OFFSET ${changes.length});`);
  }
  await server.kill();
  execFileSync("sqlite3", [join(server.home, "store.db")], { input: changes.join("\n") });
  await server.start();
}

test("spending is charted by day and model, with empty days, and can be read by keyboard and as a table", async (t) => {
  const made = await world(t, { config: PRICE });
  await spend(made, [
    ["small", 0],
    ["small", 0],
    ["large", 0],
    ["small", 2],
    ["large", 20],
  ]);
  const page = await made.open("attention", { timezoneId: "Pacific/Honolulu", locale: "en-US" });
  await link(sidebar(page), "Spending").click();
  await counts(bars(page), 4);
  await button(page, "7 days").click();
  await lists(section(page, "By model"), [
    ["mock/small", "3,702", "$3.60"],
    ["mock/large", "1,234", "–"],
  ]);
  await counts(page.locator(".chart .day"), 7);
  const [earlier, small, large] = await boxes(bars(page));
  assert(Math.abs(small.height - 2 * earlier.height) < 1 && Math.abs(large.bottom - small.top) < 1);
  assert(small.left - earlier.right > small.width, "yesterday keeps its place");

  const slider = page.getByRole("slider");
  const today = new Date().toLocaleDateString("en-US", { month: "short", day: "numeric", timeZone: "UTC" });
  assert.equal(await slider.getAttribute("aria-valuetext"), `${today}: 3,702; mock/small 2,468; mock/large 1,234`);
  await slider.press("ArrowLeft");
  await sees(page.locator(".readout"), "Nothing");
  await slider.press("ArrowLeft");
  await sees(page.locator(".readout"), "mock/small");
  await page.getByText("Each day, as a table").press("Enter");
  await counts(page.getByRole("table", { name: "Each day" }).getByRole("row", { name: "Nothing" }), 5);

  await button(page, "Dollars").click();
  await counts(bars(page), 2);
  await sees(page, "Leaves out 1 model with no price");
  await button(page, "Today").click();
  await counts(bars(page), 1);
  assert((await bars(page).boundingBox()).width < 120);
});

test("a dozen models over 90 days stay readable on a phone", async (t) => {
  const made = await world(t);
  await spend(
    made,
    Array.from({ length: 12 }, (_, index) => [`a-model-with-a-long-name-${index}`, index * 8]),
  );
  const page = await made.open("spending", { ...PHONE, colorScheme: "dark" });
  await button(page, "90 days").tap();
  await counts(bars(page), 12);
  await counts(section(page, "By model").locator("tbody tr"), 12);
  const colours = await bars(page).evaluateAll((all) => all.map((bar) => getComputedStyle(bar).fill));
  assert.equal(new Set(colours).size, 8);
  const dates = await boxes(page.locator(".chart .day text"));
  assert(dates.length > 2 && dates.slice(1).every((date, index) => dates[index].right < date.left));
  const { x, y, width } = await bars(page).first().boundingBox();
  await page.touchscreen.tap(x + width / 2, y + 20);
  await sees(page.locator(".readout"), "1,234");
  assert(await fitsItsWidth(page.locator(".page-scroller")));
  await page.getByRole("heading", { name: "By day" }).tap();
  await counts(page.locator(".readout"), 0);
  await button(page, "Dollars").tap();
  await sees(page, "No dollars were counted");
});

test("a member sees only the spending of what they can see, and names stay text", async (t) => {
  const { server, model, open, talked } = await world(t);
  const page = await open("spending");
  await sees(page, "Nothing was spent in this period");
  await talked("private", "One", "Two");
  const id = await server.create();
  await server.share(id);
  await server.configure(id, { model: `mock/${HOSTILE}` });
  const token = await server.issue("mel", "member", [id]);
  model.rule = (turn) => turn.say("Hello").end();
  await server.ask(id, "Hello", token);

  await page.reload();
  await lists(section(page, "By person"), [
    ["operator", "2,468", "–"],
    ["mel", "1,234", "–"],
  ]);
  const member = await open("spending", { token });
  await lists(section(member, "By person"), [["mel", "1,234", "–"]]);
  await lists(section(member, "By model"), [[`mock/${HOSTILE}`, "1,234", "–"]]);
  await member.getByRole("slider").focus();
  await staysText(member, member.locator(".readout"));
});

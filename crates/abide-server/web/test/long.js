import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { button, send, transcript, visit } from "./support/page.js";
import { eventually, sees } from "./support/waiting.js";
import { world } from "./support/world.js";

const ENTRIES = 50_000;

/** Copies the store's one exchange many times. Holding that many through the API would take minutes. */
const FILL = `
  WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < ${ENTRIES})
  INSERT INTO entries (tree, conversation, number, version, at, kind, author, content)
  SELECT tree, conversation, 1000 + n, version, at, kind, author,
    replace(replace(content, 'Question 1', 'Line ' || n || '.'), 'ANSWER', 'Line ' || n || '.' || substr('\\n\\nAnd **more**.', 1, (n % 3 = 0) * 99))
  FROM copies JOIN entries ON kind = iif(n % 2, 'user', 'assistant') ORDER BY n;
  INSERT INTO filed_places SELECT tree, conversation, number, row FROM entries WHERE number > 1000;
  INSERT OR IGNORE INTO filed_places SELECT * FROM recent_places;
  DELETE FROM recent_places;
  UPDATE trees SET next_number = 1001 + ${ENTRIES} WHERE id > 0;`;

test("50,000 entries: few are drawn, paging keeps the place, and a link reaches the oldest", async (t) => {
  const { server, model, open, talked } = await world(t);
  const id = await talked("long", "ANSWER");
  await server.kill();
  execFileSync("sqlite3", [join(server.home, "store.db"), FILL]);
  await server.start();
  const page = await open(`c/${id}/entries`);
  const line = (number) => transcript(page).getByText(`Line ${number}.`, { exact: true });
  const inSight = (number) =>
    eventually(async () => {
      const [box, list] = [await line(number).boundingBox(), await transcript(page).boundingBox()];
      assert(box.y >= list.y && box.y + box.height <= list.y + list.height, `line ${number} is at ${box.y}`);
      return box.y;
    });
  const isSmall = async () => assert((await page.locator("*").count()) < 2500);
  await inSight(ENTRIES);

  // The page before is held back until the reader rests at the top of what is loaded.
  let release;
  const released = new Promise((resolve) => (release = resolve));
  await page.route("**/entries?*before=*", (route) => released.then(() => route.continue()));
  await eventually(async () => {
    await transcript(page).evaluate((list) => list.scrollTo(0, 0));
    assert(await line(ENTRIES - 49).isVisible());
  });
  const place = await inSight(ENTRIES - 48);
  release();
  await line(ENTRIES - 50).waitFor();
  await eventually(async () => assert(Math.abs((await inSight(ENTRIES - 48)) - place) < 2));
  await eventually(async () => {
    await transcript(page).evaluate((list) => list.scrollTo(0, 0));
    assert(Number(/Line (\d+)/.exec(await transcript(page).textContent())[1]) < ENTRIES - 1000);
  });
  await isSmall();

  await visit(page, `c/${id}/entries/${id.replace(/^c_(\w+)-0$/, "e_$1")}-1500`);
  await inSight(500);
  await sees(page.getByRole("region", { name: "Entries" }), "Line 500.");
  await page.reload();
  await inSight(500);
  await eventually(async () => {
    await transcript(page).evaluate((list) => list.scrollTo(0, list.scrollHeight));
    assert(Number(/Line (\d+)/.exec(await transcript(page).textContent())[1]) > 1000);
  });
  await isSmall();

  await button(page.getByRole("region", { name: "Chat" }), "Latest").click();
  await inSight(ENTRIES);
  await server.api("POST", `/conversations/${id}/reset`, {});
  await send(page, "One more");
  const turn = (await model.next()).say(`${"A paragraph.\n\n".repeat(60)}Line 0.`);
  await inSight(0);

  // A reader who has scrolled up is not dragged down by what streams in.
  await transcript(page).evaluate((list) => {
    list.scrollBy(0, -600);
    // Draws the list again before it has heard of the scroll.
    location.hash = location.hash.replace(/\/e_.*/, "");
    dispatchEvent(new HashChangeEvent("hashchange"));
  });
  await button(page.getByRole("region", { name: "Chat" }), "Latest").waitFor();
  const scrolled = await transcript(page).evaluate((list) => list.scrollTop);
  turn.say("\n\nLine -1.");
  await line(-1).waitFor();
  assert.equal(await transcript(page).evaluate((list) => list.scrollTop), scrolled);
});

test("a tab that follows a busy conversation lets its oldest entries go", async (t) => {
  const { server, open, talked } = await world(t);
  const id = await talked("busy", "ANSWER");
  const page = await open("attention");
  // The real stream, followed by more entries than the API could write in a test's time.
  await page.evaluate(
    (model) => {
      const real = fetch;
      const entry = (number) => ({ ...model, id: model.id.replace(/\d+$/, number), kind: "reset", messages: [] });
      const delta = (from) => [
        ...Array.from({ length: 100 }, (_, index) => ({ entry: entry(from + index) })),
        { shrink: entry(from + 49).id },
      ];
      window.fetch = async (path, init) => {
        const response = await real(path, init);
        if (!path.includes("/watch")) return response;
        const start = (stream) => {
          window.flood = () => {
            for (let from = 1000; from < 4000; from += 100)
              stream.enqueue(new TextEncoder().encode(`event: delta\ndata: ${JSON.stringify(delta(from))}\n\n`));
          };
        };
        return new Response(response.body.pipeThrough(new TransformStream({ start })));
      };
    },
    (await server.entries(id))[0],
  );
  await visit(page, `c/${id}/entries`);
  await sees(transcript(page), "ANSWER");
  await page.route("**/entries?*before=*", (route) => route.abort());
  await page.evaluate(() => window.flood());
  const list = page.getByRole("region", { name: "Entries" });
  await sees(list, "#3999");
  await eventually(async () => {
    await list.evaluate((element) => element.scrollTo(0, 0));
    assert.equal(await list.locator(".id").first().textContent(), "#1900");
  });
});

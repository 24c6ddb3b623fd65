import assert from "node:assert/strict";
import { test } from "node:test";
import { HOSTILE, staysText } from "./support/markup.js";
import { button, details, inspector, link, openTab, queue, send, sidebar, transcript, visit } from "./support/page.js";
import { counts, sees } from "./support/waiting.js";
import { world } from "./support/world.js";

test("hostile text stays text wherever it is shown", async (t) => {
  const { server, model, open } = await world(t, { config: '[approval]\ntools = ["bash"]' });
  const id = await server.create(HOSTILE);
  await server.api("PATCH", `/conversations/${id}/settings`, { instructions: HOSTILE, fallback_models: [] });
  const page = await open(`c/${id}`);
  await staysText(page, page.getByRole("heading", { level: 1 }));
  await staysText(page, sidebar(page));

  await send(page, HOSTILE);
  const turn = (await model.next()).think(HOSTILE);
  await staysText(page, page.locator(".input"));
  await staysText(page, page.locator(".thinking"));
  turn.say(`${HOSTILE}\n\n<div>${HOSTILE}</div>\n\n| ${HOSTILE} |\n|-|\n\n\`\`\`${HOSTILE}\n${HOSTILE}\n\`\`\``);
  await staysText(page, page.locator(".streaming pre"));
  await send(page, HOSTILE);
  await staysText(page, queue(page));
  turn
    .call("bash", { command: `echo '${HOSTILE}'; sleep 600` })
    .call(HOSTILE, { [HOSTILE]: HOSTILE })
    .end();

  const approval = page.getByRole("region", { name: "Approval of bash" });
  await staysText(page, approval);
  await approval.getByLabel("Note").fill(HOSTILE);
  await button(approval, "Approve").click();
  for (const part of [".aside", ".call-output", ".call-name", ".markdown th"])
    await staysText(page, transcript(page).locator(part));
  await page.getByRole("button", { name: /^bash/ }).click();
  await button(page, "Stop this call").click();
  await staysText(page, page.locator(".call .code"));
  await model.answer("Stopped.");
  (await model.next()).fail(401, HOSTILE);
  await staysText(page, page.locator(".unanswered"));

  for (const tab of ["Tasks", "Submissions", "Documents", "Entries"]) {
    await openTab(page, tab);
    await staysText(page, inspector(page));
  }
  await link(inspector(page), /assistant Stopped/).click();
  await link(details(page), "What the model saw").click();
  await staysText(page, details(page).getByRole("region", { name: "System prompt" }));
  await visit(page, `c/${id}/documents/abide.settings`);
  await staysText(page, details(page).getByRole("region", { name: "Value" }));
  await visit(page, "attention");
  await staysText(page, page.getByRole("region", { name: "A run ended without an answer" }));
  await visit(page, `c/${encodeURIComponent(`${HOSTILE}?`)}`);
  await staysText(page, page.getByRole("main"));
});

test("only web and mail addresses become links, and no image is fetched", async (t) => {
  const { server, open, talked } = await world(t);
  const [web, picture] = [`${server.url}page?a=1&b=2`, `${server.url}picture.png`];
  const others = [
    "javascript:alert(1)",
    "JaVa&#x53;cript:alert(1)",
    "<java\tscript:alert(1)>",
    "data:text/html,x",
    "file:///x",
    "#token=x",
    "/v1/tokens",
  ];
  const answer = [
    `[web](${web})`,
    "<mailto:someone@example.invalid>",
    `![picture](${picture})`,
    ...others.map((address) => `[other](${address})`),
    "<javascript:alert(1)>",
    "End",
  ];
  const page = await open(`c/${await talked("links", answer.join("\n\n"))}`);
  await sees(transcript(page), "End");
  const addresses = await page.locator(".markdown a").evaluateAll((links) => links.map(({ href }) => href));
  assert.deepEqual(addresses, [web, "mailto:someone@example.invalid", picture]);
  await counts(page.locator(".markdown img"), 0);
});

test("Markdown that is built to be slow or deep does not take the page down", async (t) => {
  const { open, talked } = await world(t);
  const answers = [
    `${">".repeat(20_000)} deep`,
    "*a ".repeat(40_000),
    "[a](".repeat(30_000),
    `${"- ".repeat(10_000)}x`,
    "Still here",
  ];
  const page = await open(`c/${await talked("heavy", ...answers)}`);
  await sees(transcript(page), "Still here");
  await transcript(page).press("Home");
  await sees(transcript(page), "deep");
});

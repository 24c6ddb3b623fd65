import assert from "node:assert/strict";
import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Mac } from "./support/mac.js";
import { button, fitsItsWidth, inspector, link, send, transcript, visit } from "./support/page.js";
import { counts, sees } from "./support/waiting.js";
import { PHONE, world } from "./support/world.js";

const ALLOW = "Allow for this conversation";

const approvalOf = (page, tool) => page.getByRole("region", { name: `Approval of ${tool}` });
const row = (page, tool) => inspector(page).getByRole("row", { name: new RegExp(`^${tool} `) });

async function save(page) {
  await button(page, "Save changes").click();
  await counts(button(page, "Save changes"), 0);
}

test("a command is allowed for the conversation, in its place, until the grant is forgotten", async (t) => {
  const { server, model, open } = await world(t, { config: '[approval]\ntools = ["bash"]' });
  const [id, cwd] = [await server.create(), join(server.folder, "sub\u202efolder")];
  mkdirSync(cwd);
  await server.configure(id, { cwd });
  const page = await open(`c/${id}/settings`);
  const [approval, grants] = [approvalOf(page, "bash"), page.getByRole("region", { name: "Allowed for this" })];
  await send(page, "Mark it");
  (await model.next()).call("bash", { command: "touch mark" }).end();
  await sees(approval, `Runs in ${server.folder}/sub\\u{202e}folder`);
  await sees(approval, "exactly touch mark");
  await button(approval, ALLOW).press("Enter");
  await sees(transcript(page), "operator approved bash for this conversation");
  await sees(grants, "exactly touch mark");
  (await model.next()).call("bash", { command: "touch mark" }).end();

  // Only a plain command can be allowed for good.
  (await model.next()).call("bash", { command: "touch one; touch two" }).end();
  await sees(approval, "touch one; touch two");
  await counts(button(approval, ALLOW), 0);
  assert(existsSync(join(cwd, "mark")));
  await button(approval, "Deny").click();

  await button(grants, "Forget all, and ask again").click();
  await counts(grants, 0);
  (await model.next()).call("bash", { command: "touch mark" }).end();
  await sees(approval, "exactly touch mark");
});

test("all calls of a tool are allowed from the list on a phone, and a member sees only the place", async (t) => {
  const { server, model, open } = await world(t, { config: '[approval]\ntools = ["write"]' });
  const id = await server.create();
  await server.share(id);
  const member = await open(`c/${id}`, { token: await server.issue("mel", "member", [id]) });
  const page = await open("attention", { ...PHONE, colorScheme: "dark" });
  await send(member, "Write both");
  (await model.next()).call("write", { path: "one", content: "1" }).end();
  for (const each of [member, page])
    await sees(approvalOf(each, "write"), "Runs in the conversation’s own directory (shared)");
  await counts(button(member, ALLOW), 0);
  await sees(page, "all calls of write, with any arguments");
  assert(await fitsItsWidth(approvalOf(page, "write")));
  await button(page, ALLOW).tap();
  (await model.next()).call("write", { path: "two", content: "2" }).end();
  await model.answer("Both are written.");
  await visit(member, `c/${id}/settings`);
  await sees(inspector(member), "all calls of write");
  await counts(button(member, "Forget all, and ask again"), 0);
});

test("settings show each ruling with its reason, and no checkbox for what the configuration requires", async (t) => {
  const { server, open } = await world(t, { config: '[approval]\ntools = ["bash"]' });
  const id = await server.create();
  const page = await open(`c/${id}/settings`);
  await sees(row(page, "bash"), "Asks required by the configuration");
  await sees(inspector(page), "Calls run in");
  await counts(row(page, "bash").getByRole("img", { name: "Approval of bash is required by the configuration" }), 1);
  await counts(page.getByLabel("bash needs approval"), 0);
  await sees(row(page, "write"), "Runs");

  await page.getByLabel("write needs approval").check();
  await page.getByLabel("Offer bash").uncheck();
  await sees(row(page, "write"), "Not saved");
  await save(page);
  await sees(row(page, "write"), "Asks required by these settings");
  await sees(row(page, "bash"), "Denied by these settings");
  // Offering it again would not spare it the question.
  await counts(page.getByLabel("bash needs approval"), 0);
  assert.deepEqual((await server.api("GET", `/conversations/${id}/settings`)).needs_approval, ["write"]);
});

test("a member's fork shows the limits of its source as they change, and cannot lift them", async (t) => {
  const { server, open, talked } = await world(t);
  const source = await talked("team", "Hello");
  await server.share(source);
  const fork = await server.fork(source, await server.issue("mel", "member", [source]));
  const page = await open(`c/${fork}/settings`, PHONE);
  await sees(row(page, "bash"), "Asks required by sharing");
  await server.configure(source, { tools: ["read"], needs_approval: ["read"], budget: { tokens: 50_000 } });
  await sees(row(page, "bash"), "Denied by its source");
  await counts(row(page, "bash").getByRole("checkbox"), 0);
  await sees(row(page, "read"), "Asks required by its source");
  await sees(inspector(page), "It spends from the budget of team: 50,000 tokens.");
  assert(await fitsItsWidth(page.locator(".settings")));

  await link(inspector(page), "team").first().click();
  await sees(row(page, "bash"), "Denied by these settings");
  await counts(page.getByLabel("Offer bash"), 1);
});

test("a tool that a channel denies is shown so", async (t) => {
  let mac;
  const prepare = (made) => (mac = new Mac(made, 'allow = ["+15555550101"]\ntools = ["read"]')).install();
  const { server, model, open } = await world(t, { prepare });
  mac.receive("+15555550101", "Anybody there?");
  await model.answer("Yes.");
  const [chat] = (await server.api("GET", "/chats")).items;
  const page = await open(`c/${chat.conversation}/settings`);
  await sees(row(page, "bash"), "Denied by the channel");
  await counts(row(page, "bash").getByRole("checkbox"), 0);
});

test("approvals that an earlier version copied from the configuration can be removed", async (t) => {
  const { server, open } = await world(t);
  const id = await server.create();
  await server.configure(id, { host_needs_approval: ["bash"] });
  const page = await open(`c/${id}/settings`);
  await sees(row(page, "bash"), "Asks");
  await button(inspector(page), "Remove").click();
  await sees(row(page, "bash"), "Runs");
  await counts(button(inspector(page), "Remove"), 0);
});

import assert from "node:assert/strict";
import { test } from "node:test";
import { Mac } from "./support/mac.js";
import { button, link, send, transcript, visit } from "./support/page.js";
import { counts, sees } from "./support/waiting.js";
import { world } from "./support/world.js";

test("work that has used its allowance is paused, and goes on with a new one", async (t) => {
  const { server, model, open } = await world(t, { config: "[allowance]\nrequests = 1" });
  const page = await open(`c/${await server.create()}`);
  await send(page, "Go");
  (await model.next()).call("bash", { command: "true" }).end();
  await sees(transcript(page), "The work is paused");
  await visit(page, "attention");
  const paused = page.getByRole("region", { name: "The work is paused" });
  await sees(paused, "with a new allowance");
  await button(paused, "Continue").click();
  await model.answer("Finished.");
  await sees(page, "Nothing needs you");
});

test("a run that repeats itself asks for another approach", async (t) => {
  const { server, model, open } = await world(t);
  model.rule = (turn) => turn.call("read", { path: "missing" }).end();
  const page = await open(`c/${await server.create()}`);
  await send(page, "Go");
  await sees(transcript(page), "The run was going in circles");
  await sees(transcript(page), "Tell it what to try instead");
});

test("a model without a price names the setting, and leads to the choice of another", async (t) => {
  const { server, open } = await world(t, { config: "[budget.daily]\ndollars = 5" });
  const page = await open(`c/${await server.create()}`);
  await send(page, "Go");
  await sees(transcript(page), "The model has no price");
  await sees(transcript(page), '[providers.mock.models."small"]');
  await link(transcript(page), "choose another model").click();
  await page.getByLabel("Dollar budget").waitFor();
});

test("a spent budget leads to the settings that hold it: its own, or its source's", async (t) => {
  const { server, model, open, talked } = await world(t);
  const source = await talked("team", "Hello");
  await server.share(source);
  await server.configure(source, { budget: { tokens: 1000 } });
  const token = await server.issue("mel", "member", [source]);
  const fork = await server.fork(source, token);
  await server.configure(fork, { budget: { tokens: 900_000 } });
  await server.ask(source, "More");
  const member = await open(`c/${fork}`, { token });
  await send(member, "More");
  await sees(transcript(member), "Only the operator can raise it");

  const page = await open(`c/${fork}`);
  await link(transcript(page), "Raise it in its source’s Settings").click();
  await link(transcript(page), "Raise it in Settings").waitFor();
  assert.equal(await page.getByLabel("Token budget").inputValue(), "1000");
  await page.getByLabel("Token budget").fill("9000");
  await button(page, "Save changes").click();
  await counts(button(page, "Save changes"), 0);
  await button(member, "Continue").click();
  await model.answer("On we go.");
  await sees(transcript(member), "On we go.");
});

test("a chat's budget for the day is raised in its settings", async (t) => {
  let mac;
  const prepare = (made) => (mac = new Mac(made, 'allow = ["+15555550101"]')).install();
  const { server, model, open } = await world(t, { prepare, config: "[budget]\ntokens = 1000" });
  mac.delivers = true;
  mac.receive("+15555550101", "Anybody there?");
  await model.answer("Yes.");
  const [chat] = (await server.api("GET", "/chats")).items;
  const page = await open(`c/${chat.conversation}/usage`);
  await sees(page, "1,000 tokens a day");
  await sees(transcript(page), "Yes.");
  mac.receive("+15555550101", "Still there?");
  await link(transcript(page), "Raise it in Settings").click();
  await sees(page, "A chat’s budget is for each day");
});

for (const section of ["budget.person", "budget.daily"]) {
  test(`once [${section}] is spent, nobody is sent to the conversation's own budget`, async (t) => {
    const { server, model, open } = await world(t, { config: `[${section}]\ntokens = 1000` });
    model.rule = (turn) => turn.say("Hello").end();
    const id = await server.create();
    await server.share(id);
    await server.configure(id, { budget: { tokens: 900_000 } });
    const token = await server.issue("mel", "member", [id]);
    await server.ask(id, "First", token);
    const [member, page] = [await open(`c/${id}`, { token }), await open("attention")];
    await send(member, "Second");
    await sees(transcript(member), "renewed at midnight UTC.");
    await sees(transcript(member), "ask the operator to raise it");
    const failure = page.getByRole("region", { name: "The run reached a budget" });
    await sees(failure, `raise [${section}] in the configuration`);
    await counts(link(failure, "Settings"), 0);
  });
}

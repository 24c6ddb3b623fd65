import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { button, composer, link, openTab, queue, send, sidebar, transcript, visit } from "./support/page.js";
import { counts, sees } from "./support/waiting.js";
import { world } from "./support/world.js";

test("signing in keeps the address that was asked for, and a wrong token is explained", async (t) => {
  const { server, open, talked } = await world(t);
  await talked("by name", "Behind the door");
  const page = await open("c/by%20name", { token: null });
  await page.getByLabel("Token").fill("wrong");
  await button(page, "Sign in").click();
  await sees(page.getByRole("alert"), "token");
  await page.getByLabel("Token").fill(` ${server.token} `);
  await button(page, "Sign in").click();
  await sees(transcript(page), "Behind the door");

  await visit(page, "c/nowhere");
  await sees(page, "This conversation cannot be opened");
  await button(page, "Sign out").click();
  await sees(page, "Sign in to Abide");
  await page.reload();
  await sees(page, "Sign in to Abide");
});

test("a refusal from before a sign-in does not undo it", async (t) => {
  const { server, open, talked } = await world(t);
  await talked("private", "Behind the door");
  const page = await open("", { token: null });
  await sees(page, "Sign in to Abide");
  const held = new Promise((hold) => page.route("**/v1/session", hold, { times: 1 }));
  await page.reload();
  const early = await held;
  await page.goto(`${server.url}#token=${server.token}`);
  await sees(transcript(page), "Behind the door");
  await early.fulfill({ status: 401, json: { error: { code: "unauthorized", message: "sign in first" } } });
  await (await early.request().response()).finished();
  await visit(page, "c/nowhere");
  await sees(page, "This conversation cannot be opened");
});

test("a server on another port is sent the cookie, and can do nothing with it", async (t) => {
  const { server, open, talked } = await world(t);
  let cookie;
  const neighbour = createServer((request, response) => {
    cookie ??= request.headers.cookie;
    response.writeHead(200, { "content-type": "text/html" }).end("Next door");
  });
  await once(neighbour.listen(0, "127.0.0.1"), "listening");
  t.after(() => neighbour.close().closeAllConnections());
  const alsoVisits = `http://127.0.0.1:${neighbour.address().port}/`;

  const id = await talked("private", "Behind the door");
  const page = await open("", { token: null, alsoVisits });
  await page.goto(`${server.url}#token=${server.token}`);
  await sees(transcript(page), "Behind the door");
  await page.goto(`${alsoVisits}v1/`);
  assert.match(cookie, /^abide_\d+=\w+$/);
  assert.equal(await page.evaluate(() => localStorage.length), 0);
  for (const path of ["session", `conversations/${id}/entries`, `conversations/${id}/watch`])
    assert.equal((await fetch(`${server.url}v1/${path}`, { headers: { cookie } })).status, 401, path);

  await page.goto(server.url);
  await sees(transcript(page), "Behind the door");
});

test("all tabs follow a sign-in or a sign-out in one", async (t) => {
  const { server, open } = await world(t);
  const first = await open("attention");
  await sees(first, "Nothing needs you");
  const second = await first.context().newPage();
  await second.goto(`${server.url}#token=${await server.issue("guest", "viewer")}`);
  for (const page of [second, first]) await sees(sidebar(page), "guest");
  await button(second, "Sign out").click();
  await sees(first, "Sign in to Abide");
});

test("the operator makes a limited token, whose link works until it is revoked", async (t) => {
  const { server, open, talked } = await world(t);
  await server.create("private");
  await talked("public", "For all to see");
  const operator = await open("tokens");
  await button(operator, "New token").click();
  await operator.getByLabel("Name").fill("guest");
  await operator.getByLabel("Role").selectOption("viewer");
  await operator.getByRole("checkbox", { name: "public" }).check();
  await button(operator, "Create").click();
  const address = await operator.getByRole("region", { name: "Sign-in link" }).locator("pre").textContent();
  await button(operator, "Close").click();

  const guest = await open("", { token: null });
  await guest.goto(address);
  await sees(transcript(guest), "For all to see");
  assert.doesNotMatch(guest.url(), /token/);
  await counts(link(sidebar(guest), "private"), 0);

  await button(operator, "Revoke").click();
  await button(operator.getByRole("dialog"), "Revoke").click();
  await sees(guest, "Sign in to Abide");
});

test("a member sees their own, and what the operator opens, who is told what follows", async (t) => {
  const { server, model, open, talked } = await world(t);
  await talked("trip", "Take the night train");
  const ann = await open("new", { token: await server.issue("ann", "member") });
  await ann.getByLabel("Name").fill("trip");
  await send(ann, "My own trip");
  await model.answer("By bicycle");
  await sees(transcript(ann), "By bicycle");
  await counts(link(sidebar(ann), "trip"), 1);

  const operator = await open("tokens");
  await sees(operator, "Only trip (ann)");
  const tick = async (on) => {
    await button(operator, "Conversations…").click();
    await operator.getByRole("checkbox", { name: "trip", exact: true }).setChecked(on);
  };
  await tick(true);
  await sees(operator.getByRole("dialog"), "This shares trip, for good");
  await button(operator, "Save").click();
  await counts(link(sidebar(ann), "trip"), 2);
  await visit(ann, `c/${(await server.api("GET", "/conversations/trip")).id}`);
  await send(ann, "May I come?");
  await model.answer("Of course");
  await sees(transcript(ann), "Of course");

  await tick(false);
  await button(operator, "Save").click();
  await sees(ann, "This conversation cannot be opened");
});

test("a member who sees everything is told why they cannot write, until the operator shares", async (t) => {
  const { server, open, talked } = await world(t);
  const id = await talked("diary", "A fine day");
  const operator = await open("tokens");
  await button(operator, "New token").click();
  await operator.getByLabel("Name").fill("ann");
  await operator.getByRole("checkbox", { name: "Everything" }).check();
  await sees(operator.getByRole("dialog"), "every conversation and chat");
  await button(operator, "Create").click();
  const token = await operator.getByRole("region", { name: "Token", exact: true }).locator("pre").textContent();

  const ann = await open(`c/${id}`, { token });
  await sees(ann, "You can only read this conversation, because it is not shared");
  await counts(composer(ann), 0);
  await counts(ann.getByRole("button", { name: /Fork/ }), 0);
  await server.api("PUT", `/conversations/${id}/sharing`);
  await counts(composer(ann), 1);
});

test("after signing out, the cookie and its pass let nobody in", async (t) => {
  const { server, open } = await world(t);
  const page = await open("attention");
  const headers = await (await page.waitForRequest("**/v1/attention")).allHeaders();
  const replay = () =>
    fetch(`${server.url}v1/session`, { headers: { cookie: headers.cookie, "abide-pass": headers["abide-pass"] } });
  assert.equal((await replay()).status, 200);
  await button(page, "Sign out").click();
  await sees(page, "Sign in to Abide");
  assert.equal((await replay()).status, 401);
});

test("a schedule shows who set it, and a member can cancel only their own", async (t) => {
  const { server, open } = await world(t);
  const id = await server.create("team");
  await server.api("POST", `/conversations/${id}/schedules`, { text: "Post the agenda", cron: "0 9 * * MON" });
  const ann = await open("schedules", { token: await server.issue("ann", "member", [id]) });
  await sees(ann, "set by operator");
  await counts(button(ann, "Cancel"), 0);
  await button(ann, "New schedule").click();
  await ann.getByLabel("Message").fill("Water the plants");
  await ann.getByLabel("When").fill("2099-01-01T09:00");
  await button(ann, "Schedule").click();
  await sees(ann, "set by ann");
  await counts(button(ann, "Cancel"), 1);
});

test("controls follow the role", async (t) => {
  const { server, model, open } = await world(t);
  const id = await server.create("team");
  const [member, viewer] = await Promise.all(
    ["member", "viewer"].map(async (role) => open(`c/${id}`, { token: await server.issue(`a-${role}`, role, [id]) })),
  );
  await send(member, "List the files");
  (await model.next()).call("bash", { command: "ls" }).end();
  await server.submit(id, "The operator's turn");
  await send(member, "The member's turn");

  for (const page of [member, viewer]) {
    await sees(page, "Waiting for the operator to decide");
    await counts(queue(page).getByText("Queued"), 2);
    await counts(button(page, "Approve"), 0);
    await counts(link(sidebar(page), /Tokens|Channels|Extensions/), 0);
    await openTab(page, "Settings");
    assert(await page.getByLabel("Offer bash").isDisabled());
    assert(await page.getByLabel("Instructions").isDisabled());
    assert.equal(await page.getByLabel("Thinking").isEnabled(), page === member);
  }
  await counts(button(member, "Withdraw"), 1);
  await counts(button(member, "Stop"), 1);
  await counts(viewer.getByRole("button", { name: /Withdraw|Stop|Fork/ }), 0);
  await counts(composer(viewer), 0);
  await visit(viewer, "tokens");
  await sees(viewer, "Only the operator sees this page");
});

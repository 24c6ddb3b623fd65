// The configuration's webhooks, checked by the verifier of Standard Webhooks.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { Webhook } from "standardwebhooks";
import { STORES } from "./support/server.js";
import { eventually } from "./support/waiting.js";
import { world } from "./support/world.js";

/** The receiver leaves requests unanswered while it `hangs`. */
async function hookedWorld(t, store = "SQLite") {
  const secret = `whsec_${randomBytes(32).toString("base64")}`;
  const receiver = { hangs: false, attempts: [], events: [] };
  const listener = createServer(async (request, response) => {
    const event = new Webhook(secret).verify(await text(request), request.headers);
    receiver.attempts.push(request.headers["webhook-id"]);
    if (receiver.hangs) return;
    receiver.events.push(event);
    response.end();
  });
  await once(listener.listen(0, "127.0.0.1"), "listening");
  t.after(() => listener.close().closeAllConnections());
  const url = `http://127.0.0.1:${listener.address().port}/abide`;
  const started = await world(t, {
    config: `[approval]\ntools = ["bash"]\n[webhooks.shop]\nurl = "${url}"\nsecret_env = "SHOP_SECRET"`,
    prepare(server) {
      server.flags = STORES[store]();
      server.write("secrets.env", `SHOP_SECRET=${secret}`, { mode: 0o600 });
    },
  });
  const event = (index) => eventually(() => receiver.events[index] ?? assert.fail("It has not come."));
  return { ...started, receiver, event };
}

test("a webhook is told of a subagent's approval, of an answer and of an abort", async (t) => {
  const { server, model, receiver, event } = await hookedWorld(t);
  const id = await server.create("order-17");
  const input = { text: "Help", request_id: "m1", author: "carol", metadata: { order: 17 } };
  const receipt = await server.api(
    "POST",
    `/conversations/${id}/submissions`,
    input,
    await server.issue("shop", "operator"),
  );
  (await model.next()).call("subagent", { task: "Look" }).end();
  (await model.next()).call("bash", { command: "true" }).end();

  const { type, data } = await event(0);
  assert.deepEqual([type, data.name, data.approval.arguments], ["approval.requested", "order-17", { command: "true" }]);
  await server.api("POST", `/approvals/${data.approval.id}`, { allow: false });
  await model.answer("The subagent's answer");
  await model.answer("Sorry.");
  const answered = await event(1);
  assert.deepEqual(
    [answered.type, answered.data.conversation, answered.data.answer.text],
    ["run.answered", id, "Sorry."],
  );
  assert.deepEqual(answered.data.inputs, [
    { id: receipt.id, request_id: "m1", author: "carol", metadata: { order: 17 } },
  ]);

  await server.submit(id, "Again");
  await model.next();
  await server.api("POST", `/conversations/${id}/abort`, {});
  const aborted = await event(2);
  assert.deepEqual([aborted.type, aborted.data.reason, receiver.events.length], ["run.unanswered", "aborted", 3]);
});

for (const store of Object.keys(STORES)) {
  test(`a receiver that hangs delays no run, and gets all after a kill but what is erased, on ${store}`, async (t) => {
    const { server, model, receiver, event } = await hookedWorld(t, store);
    receiver.hangs = true;
    const answers = ["One", "A secret", "Three"];
    model.rule = (turn) => turn.say(answers.shift()).end();
    const id = await server.create();
    await server.ask(id, "1");
    await eventually(() => assert.equal(receiver.attempts.length, 1));
    const { answer } = await server.ask(id, "2");
    await server.ask(id, "3");
    assert.equal(receiver.attempts.length, 1);
    await server.api("DELETE", `/conversations/${id}/entries/${answer.id}`);

    await server.kill();
    receiver.hangs = false;
    await server.start();
    await event(2);
    assert.deepEqual(
      receiver.events.map(({ data }) => data.answer.text),
      ["One", "[erased]", "Three"],
    );
    assert.equal(receiver.attempts[0], receiver.attempts[1]);
  });
}

test("a command sends its own events, and leaves to a server those that it cannot", async (t) => {
  const { server, model, receiver, event } = await hookedWorld(t);
  model.rule = (turn) => turn.say("Hello.").end();
  await server.kill();
  await server.run("run", "Hi");
  assert.equal(receiver.events[0].type, "run.answered");

  receiver.hangs = true;
  await server.run("run", "-c", "later", "Hi");
  receiver.hangs = false;
  await server.start();
  assert.equal((await event(1)).data.name, "later");
});

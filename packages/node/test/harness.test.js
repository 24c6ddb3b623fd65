import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { Worker } from "node:worker_threads";

import { Busy, Closed, NotFound, Unanswered, document, task } from "abide-harness";
import { ManualClock, ScriptedModel } from "abide-harness/testing";
import { z } from "zod";

import { answer, simple, within } from "./helpers.js";

const CART = document({ name: "cart", schema: z.array(z.string()), initial: () => [] });

test("a stream has the events of a run, an approval among them, and ends with its typed answer", async () => {
  const count = simple("count", (_, call) => call.write('{"dollars": 3}'), { needsApproval: true });
  await within({ tools: [count] }, async (chat, harness) => {
    const events = [];
    for await (const event of chat.stream("/count", { schema: z.object({ dollars: z.number().transform(String) }) })) {
      if (event.type === "approval") await harness.approve(event.approval, { by: "manager" });
      events.push(event);
    }
    assert.ok(events.find(({ type }) => type === "approval").approval.expiresAt > Date.now());
    assert.deepEqual(events.at(-1).answer.value, { dollars: "3" });
  });
});

test("a run is steered, and outlives a caller that stops waiting", async () => {
  const gate = new EventTarget();
  const slow = simple("slow", async () => {
    queueMicrotask(() => gate.dispatchEvent(new Event("reached")));
    await once(gate, "opened");
  });
  await within({ tools: [slow] }, async (chat) => {
    const impatient = new AbortController();
    const asking = chat.ask("/slow", { requestId: "m1", signal: impatient.signal });
    await once(gate, "reached");
    impatient.abort();
    await assert.rejects(asking, { name: "AbortError" });
    await assert.rejects(chat.ask("now", { whenBusy: "reject" }), Busy);
    await chat.steer("turn left");
    gate.dispatchEvent(new Event("opened"));
    assert.equal((await chat.ask("/slow", { requestId: "m1" })).text, "turn left");
  });
});

test("a task waits for children, a signal and a timer, and ends in one commit with a document", async () => {
  const price = task("price", { start: (item, step) => step.done(item.length) });
  const checkout = task("checkout", {
    async start(item, step) {
      const child = await step.spawn(price, item);
      return step.wait([child], "total", child);
    },
    total: async (child, step) => step.sleep({ ms: 60_000, signal: "paid" }, "settle", await step.output(child)),
    settle(dollars, step) {
      if (step.wake.deadline) return step.fail("too late");
      return step.decide((tx) => {
        tx.put(CART, [step.wake.value]);
        return step.done(dollars);
      });
    },
  });
  const clock = new ManualClock();
  await within({ tasks: [checkout, price], clock }, async (chat, harness) => {
    const [paid, late] = [await chat.start(checkout, "tea"), await chat.start(checkout, "milk")];
    await harness.signalTask(paid, "paid", "card");
    assert.equal(await harness.waitFor(paid), 3);
    assert.deepEqual(await chat.read(CART), ["card"]);
    await harness.quiet();
    clock.advance(60_000);
    await assert.rejects(harness.waitFor(late), Unanswered);
  });
});

test("a document loses no rival update, refuses a wrong value, and is migrated", () =>
  within({}, async (chat) => {
    await Promise.all(Array.from({ length: 30 }, () => chat.update(CART, (items) => [...items, "x"])));
    await assert.rejects(
      chat.update(CART, () => [5]),
      /expected string/,
    );
    const later = document({ name: "cart", version: 2, initial: () => 0, migrate: (items) => items.length });
    assert.equal(await chat.update(later, (count) => count + 1), 31);
    await assert.rejects(chat.read(CART), /version 2/);
  }));

test("a review asks a subagent", async () => {
  async function review({ objections }, hook) {
    const { value } = await hook.ask(`{"good": ${objections > 0}}`, { schema: z.object({ good: z.boolean() }) });
    if (!value.good) return { continue: "redo" };
  }
  assert.equal(await answer("draft", { hooks: { review } }), "redo");
});

test("sections are in the prompt, and functions have the context of the opening", async () => {
  const tenant = new AsyncLocalStorage();
  const options = { model: new ScriptedModel(({ prompt }) => prompt()), sections: { who: () => tenant.getStore() } };
  assert.match(await tenant.run("for acme", () => answer("hi", options)), /for acme/);
});

test("forks, lists, settings, usage, erasure and closing", async () => {
  const left = await within({}, async (chat, harness) => {
    await chat.configure({ maxRounds: 3 });
    const first = await chat.ask("oolong");
    await chat.ask("sencha");
    const fork = await chat.fork(first.id, { name: "other" });
    assert.equal((await fork.entries()).at(-1).text, "oolong");
    assert.equal((await fork.settings()).maxRounds, 3);
    assert.equal((await harness.conversations()).items.length, 2);
    assert.deepEqual(Object.values((await chat.usage()).models), [(await harness.usage())[0].usage]);
    await fork.erase({ by: "ann" });
    await assert.rejects(harness.find("other"), NotFound);
    return { chat, next: (await chat.events()).next() };
  });
  assert.equal((await left.next).done, true);
  await assert.rejects(left.chat.ask("late"), Closed);
});

test("a page is fetched, and read in a process of its own", async () => {
  const page = "<title>Tea</title><p>Steep it <b>gently</b>.";
  const server = createServer((_, response) => response.setHeader("content-type", "text/html").end(page));
  await once(server.listen(0, "127.0.0.1"), "listening");
  try {
    const order = `/web_fetch {"url": "http://127.0.0.1:${server.address().port}/"}`;
    assert.match(await answer(order, { builtins: ["web"], web: { allow: ["127.0.0.1"] } }), /Steep it \*\*gently/);
  } finally {
    server.close();
  }
});

test("a worker thread can be terminated with work under way", async () => {
  const worker = new Worker(new URL("./worker.js", import.meta.url));
  await once(worker, "message");
  await worker.terminate();
  assert.equal(await answer("still here"), "still here");
});

test("a document is read as it was written, or is refused", () =>
  within({}, async (chat) => {
    const put = (value, schema) => chat.update(document({ name: "any", schema, initial: () => 0 }), () => value);
    for (const lossy of [new Map([[1, 2]]), { at: new Date() }, [Infinity]]) {
      await assert.rejects(put(lossy), /another value/);
    }
    await assert.rejects(
      put(
        5,
        z.number().transform((dollars) => dollars * 100),
      ),
      /another value/,
    );
    await put(new Date(7), z.coerce.date());
    assert.deepEqual(await chat.read(document({ name: "any", schema: z.coerce.date() })), new Date(7));
  }));

test("a conversation is renamed, archived and exported", () =>
  within({}, async (chat, harness) => {
    await chat.ask("Plan the trip");
    await chat.rename("trip");
    await chat.archive();
    assert.deepEqual((await harness.conversations()).items, []);
    const { items } = await harness.conversations({ filter: "TRI", archived: true });
    assert.deepEqual([items.length, items[0].name, items[0].archived], [1, "trip", true]);
    assert.match(await chat.markdown(), /^# trip\n\n## operator\n\n> Plan the trip\n/);
  }));

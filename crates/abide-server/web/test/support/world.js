// A server, a model and browsers, for one test.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";
import { Model } from "./model.js";
import { Server } from "./server.js";
import { PATIENCE_MS } from "./waiting.js";

const PROGRAMS = ["chromium", "chromium-browser", "google-chrome"];

export const PHONE = { viewport: { width: 390, height: 800 }, isMobile: true, hasTouch: true };

let launched;

export function browser() {
  const candidates = process.env.PATH.split(delimiter).flatMap((folder) => PROGRAMS.map((name) => join(folder, name)));
  const executablePath = process.env.ABIDE_CHROMIUM ?? candidates.find((path) => existsSync(path));
  assert(executablePath, "Install Chromium, or set ABIDE_CHROMIUM to its path.");
  return (launched ??= chromium.launch({ executablePath }));
}

export const closeBrowser = async () => (await launched)?.close();

/**
 * Starts a world that ends with the test `t`. The test then fails if a page threw, broke its content security policy,
 * opened a dialog or asked for anything from another origin.
 */
export async function world(t, { command = ["serve"], config = "", hasModel = true, prepare } = {}) {
  const [model, server, contexts, faults] = [new Model(), new Server(command), [], []];
  t.after(async () => {
    await Promise.all(contexts.map((context) => context.close()));
    await server.close();
    model.close();
    assert.deepEqual(faults, []);
  });
  const provider = `[providers.mock]\napi = "openai-chat"\nbase_url = "${await model.listen()}"\ncontext_window = 200000`;
  server.write(
    "config.toml",
    hasModel ? `model = "mock/small"\nfallback_models = ["mock/large"]\n${provider}\n${config}` : config,
  );
  await prepare?.(server);
  await server.start();

  /** Opens a browser with cookies of its own, signed in unless `token` is null, at the address after `#/`. */
  async function open(address, { token = server.token, alsoVisits, ...options } = {}) {
    const context = await (
      await browser()
    ).newContext({ viewport: { width: 1360, height: 850 }, reducedMotion: "reduce", ...options });
    contexts.push(context);
    context.setDefaultTimeout(PATIENCE_MS);
    context.on("weberror", (error) => faults.push(error.error().stack));
    context.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`));
    context.on("console", (message) => {
      if (message.type() === "error" && !message.text().startsWith("Failed to load")) faults.push(message.text());
    });
    context.on("request", (request) => {
      const url = request.url().replace(/^blob:/, "");
      if (!url.startsWith(server.url) && !(alsoVisits && url.startsWith(alsoVisits)))
        faults.push(`a request for ${url}`);
    });
    // Spares a Rust build after each change to the page.
    if (process.env.ABIDE_FRESH_ASSETS) {
      const path = (route) => join(import.meta.dirname, "../../../assets", new URL(route.request().url()).pathname);
      await context.route(/\/app\.(js|css)$/, (route) => route.fulfill({ path: path(route) }));
    }
    if (token) {
      const { pass } = await (await context.request.post(`${server.url}v1/session`, { data: { token } })).json();
      const cookies = await context.cookies();
      const localStorage = [{ name: "abide.pass/", value: JSON.stringify(pass) }];
      await context.setStorageState({ cookies, origins: [{ origin: new URL(server.url).origin, localStorage }] });
    }
    const page = await context.newPage();
    await page.goto(`${server.url}#/${address}`);
    return page;
  }

  /** A conversation in which the model has given each of `answers` to "Question 1", "Question 2" and so on. */
  async function talked(name, ...answers) {
    const id = await server.create(name);
    for (const [index, answer] of answers.entries()) {
      const submission = await server.submit(id, `Question ${index + 1}`);
      await model.answer(answer);
      await server.api("GET", `/conversations/${id}/submissions/${submission.id}?wait=60`);
    }
    return id;
  }

  return { server, model, open, talked };
}

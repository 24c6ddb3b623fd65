// A home, a working directory and a model for one test.

import { execFile, spawn } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";

import { Editor } from "./editor.mjs";
import { startModel } from "./model.mjs";

/** A test whose model follows `script`, and whose configuration has `config` at its top level. */
export function scenario(name, { script, config = "" }, body) {
  test(name, { timeout: 90_000 }, async (context) => {
    const world = new World(await startModel(script), config);
    context.after(() => world.close());
    await body(world);
    await Promise.all(world.running.map((editor) => editor.leave()));
  });
}

class World {
  #editors = [];

  constructor(model, config) {
    this.model = model;
    this.root = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "abide-acp-")));
    this.home = join(this.root, "home");
    this.work = join(this.root, "work");
    fs.mkdirSync(this.home);
    fs.mkdirSync(this.work);
    const provider = `[providers.local]\napi = "openai-chat"\nbase_url = "${model.url}"`;
    fs.writeFileSync(join(this.home, "config.toml"), `model = "local/small"\n${config}\n${provider}\n`);
    this.options = { cwd: this.root, env: { PATH: process.env.PATH, HOME: this.root, ABIDE_HOME: this.home } };
  }

  async editor({ capabilities = {}, flags = [] } = {}) {
    const editor = new Editor(spawn(process.env.ABIDE_BINARY, ["acp", ...flags], this.options), this.work);
    this.#editors.push(editor);
    editor.introduction = await editor.agent.request("initialize", {
      protocolVersion: 1,
      clientCapabilities: capabilities,
    });
    return editor;
  }

  /** A new conversation in a new editor. */
  async tab(mcpServers) {
    return (await this.editor()).open(mcpServers);
  }

  /** Runs another command on the same store, and gives what it prints. */
  async abide(...words) {
    return (await promisify(execFile)(process.env.ABIDE_BINARY, words, { ...this.options, cwd: this.work })).stdout;
  }

  path(name) {
    return join(this.work, name);
  }

  read(name) {
    return fs.existsSync(this.path(name)) ? fs.readFileSync(this.path(name), "utf8") : null;
  }

  write(name, text) {
    fs.writeFileSync(this.path(name), text);
  }

  get running() {
    return this.#editors.filter(({ child }) => child.exitCode === null && child.signalCode === null);
  }

  async close() {
    await Promise.all(this.running.map((editor) => editor.kill()));
    this.model.close();
    fs.rmSync(this.root, { recursive: true, force: true });
  }
}

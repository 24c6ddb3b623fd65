// Plays the Messages app, as far as the tests need: a chat.db, and a stand-in for `osascript`.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { eventually } from "./waiting.js";

const SCHEMA = join(import.meta.dirname, "../../../../abide-channels/tests/channels/imessage/schema.sql");
const NOW = "(strftime('%s') - 978307200 + 1) * 1000000000";

const OSASCRIPT = `#!/bin/sh
test $# = 3 || exit 0
cd "$(dirname "$0")" && test -s outcome || exit 0
while test -e hold; do touch held; sleep 0.05; done
printf %s "$3" > body && sqlite3 -cmd ".timeout 60000" chat.db "BEGIN IMMEDIATE;
  INSERT INTO message (guid, date, is_from_me, service, text, item_type, is_sent, error)
  VALUES (hex(randomblob(16)), ${NOW}, 1, 'iMessage', CAST(readfile('body') AS TEXT), 0, $(cat outcome));
  INSERT INTO chat_message_join SELECT ROWID, last_insert_rowid() FROM chat WHERE guid = '$2'; COMMIT"
`;

const quoted = (text) => `'${text.replaceAll("'", "''")}'`;

export class Mac {
  #server;

  /** Configures the channel. The database is missing until `install`. */
  constructor(server, options = "") {
    this.#server = server;
    server.write("osascript", OSASCRIPT, { mode: 0o755 });
    const paths = `database = "${server.home}/chat.db"\nosascript = "${server.home}/osascript"`;
    server.write("config.toml", `\n[imessage]\n${paths}\n${options}\n`, { flag: "a" });
  }

  #path = (name) => join(this.#server.home, name);
  #sql = (input) => execFileSync("sqlite3", ["-json", "-cmd", ".timeout 60000", this.#path("chat.db")], { input });

  install() {
    this.#sql(`BEGIN; ${readFileSync(SCHEMA, "utf8")} COMMIT;`);
  }

  /** Whether what is sent from now on gets through. */
  set delivers(delivers) {
    this.#server.write("outcome", delivers ? "1, 0" : "0, 22");
  }

  /** From now on, `osascript` succeeds and nothing comes of it. */
  swallow() {
    this.#server.write("outcome", "");
  }

  /** Has the next `osascript` wait before it sends, and resolves once it does. */
  async hold() {
    this.#server.write("hold", "");
    await eventually(() => assert(existsSync(this.#path("held"))));
  }

  release() {
    rmSync(this.#path("hold"));
  }

  /** The texts that have reached a person, in order. */
  sentTo(person) {
    const rows = this.#sql(`SELECT text FROM message JOIN chat_message_join ON message_id = message.ROWID
      JOIN chat ON chat_id = chat.ROWID WHERE is_sent AND chat.guid = 'iMessage;-;${person}' ORDER BY message.ROWID`);
    return JSON.parse(String(rows) || "[]").map(({ text }) => text);
  }

  receive(sender, text, title = "") {
    const chat = `iMessage;-;${sender}`;
    this.#sql(`BEGIN IMMEDIATE;
      INSERT OR IGNORE INTO handle (id, service) VALUES ('${sender}', 'iMessage');
      INSERT OR IGNORE INTO chat (guid, style, display_name) VALUES ('${chat}', 45, ${quoted(title)});
      INSERT INTO message (guid, date, handle_id, is_from_me, service, text, item_type)
      SELECT hex(randomblob(16)), ${NOW}, ROWID, 0, 'iMessage', ${quoted(text)}, 0 FROM handle WHERE id = '${sender}';
      INSERT INTO chat_message_join SELECT ROWID, last_insert_rowid() FROM chat WHERE guid = '${chat}';
      COMMIT;`);
  }
}

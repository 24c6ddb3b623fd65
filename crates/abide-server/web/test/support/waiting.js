import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";

/** Generous, because a loaded machine must not fail a test. */
export const PATIENCE_MS = Number(process.env.ABIDE_PATIENCE_MS ?? 60_000);

/** Repeats a check until it no longer throws. */
export async function eventually(check) {
  for (const deadline = Date.now() + PATIENCE_MS; ; await setTimeout(25)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

/** Waits until a text is visible inside a page or a part of one. */
export const sees = (scope, text) => scope.getByText(text).filter({ visible: true }).first().waitFor();

export const counts = (locator, expected) => eventually(async () => assert.equal(await locator.count(), expected));

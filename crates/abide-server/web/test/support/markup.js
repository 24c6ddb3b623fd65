import assert from "node:assert/strict";
import { sees } from "./waiting.js";

export const HOSTILE = `<img src=planted onerror=alert(1)><b id=planted>x</b><script>alert(2)</script>`;

/** The text is shown as it was written, and has made no element. */
export async function staysText(page, scope) {
  await sees(scope, HOSTILE);
  assert.equal(await page.locator("#planted, img[src=planted], body script").count(), 0);
}

// Takes the README's picture: the demo, after it has been killed and started again.

import { join } from "node:path";
import { after, test } from "node:test";
import { button, details, inspector, link, transcript } from "../test/support/page.js";
import { counts, sees } from "../test/support/waiting.js";
import { closeBrowser, world } from "../test/support/world.js";

after(closeBrowser);

test("docs/images/inspector.png", async (t) => {
  const { server, open } = await world(t, { command: ["demo", "--no-open"], hasModel: false });
  const page = await open("", { viewport: { width: 1440, height: 886 }, deviceScaleFactor: 2 });
  await sees(transcript(page), /Two searches are done/);
  await server.kill();
  await sees(page, "Reconnecting");
  await server.start();
  await sees(transcript(page), "only the third ran again");
  await counts(button(page, "Stop"), 0);
  await counts(page.locator(".spinner, .step.running"), 0);
  await sees(inspector(page), "save_plan");
  await link(inspector(page), /^search_trains/).click();
  await sees(details(page), "tool_result");
  await page.screenshot({ path: join(import.meta.dirname, "../../../../docs/images/inspector.png") });
});

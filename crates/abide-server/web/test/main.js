// The tests run in one process, so that they share one Chromium.

import { after } from "node:test";
import { closeBrowser } from "./support/world.js";
import "./access.js";
import "./attention.js";
import "./care.js";
import "./chat.js";
import "./composer.js";
import "./demo.js";
import "./files.js";
import "./filing.js";
import "./history.js";
import "./hostile.js";
import "./inspect.js";
import "./limits.js";
import "./long.js";
import "./memory.js";
import "./nested.js";
import "./pages.js";
import "./permissions.js";
import "./questions.js";
import "./restart.js";
import "./spending.js";
import "./story.js";
import "./typed.js";
import "./use-chat.js";
import "./webhooks.js";

after(closeBrowser);

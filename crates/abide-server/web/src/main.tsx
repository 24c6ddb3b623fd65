import { render } from "preact";
import { onNewPass } from "./api/pass";
import { App } from "./shell/App";
import { startSession, tokenIn } from "./state/session";

// A sign-in link that is pasted into an open tab changes only the hash.
addEventListener("hashchange", () => tokenIn(location.href) && void startSession());
onNewPass(() => void startSession());
void startSession();

render(<App />, document.getElementById("app")!);

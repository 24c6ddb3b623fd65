// Browsers send the cookie to every port of the host, so the server takes it only with this pass, which no other port
// can read.
import { stored } from "../state/browser";

/** Servers that are mounted at different paths share an origin's storage. */
const KEY = `pass${location.pathname}`;

/** For a browser that refuses storage. */
let held: string | undefined;

export const currentPass = () => stored.get<string>(KEY) ?? held;

export function keepPass(pass: string | undefined) {
  held = pass;
  stored.set(KEY, pass);
}

/** Calls `listener` when another tab signs in or out, which replaces this tab's cookie too. */
export const onNewPass = (listener: () => void) => stored.watch(KEY, listener);

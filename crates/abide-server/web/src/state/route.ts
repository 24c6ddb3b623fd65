import { signal } from "@preact/signals";

export const TABS = ["tasks", "entries", "submissions", "documents", "usage", "settings"] as const;
export type Tab = (typeof TABS)[number];

/** The address's parts after `#/`, such as `["c", CONVERSATION, "entries", ENTRY]`. */
export const route = signal(read());
addEventListener("hashchange", () => (route.value = read()));

function read(): string[] {
  if (!location.hash.startsWith("#/")) return [];
  try {
    return location.hash.slice(2).split("/").filter(Boolean).map(decodeURIComponent);
  } catch {
    return [location.hash];
  }
}

export const linkTo = (...parts: string[]) => `#/${parts.map(encodeURIComponent).join("/")}`;

/** A link to a conversation, a tab of its inspector, or something in that tab. */
export const linkInto = (conversation: string, ...inside: [] | [Tab, ...string[]]) =>
  linkTo("c", conversation, ...inside);

export const absolute = (link: string) => new URL(link, location.href).href;

export function go(link: string) {
  location.hash = link;
  route.value = read();
}

/** Goes somewhere without leaving the present address in the history. */
export function redirect(link: string) {
  history.replaceState(null, "", link);
  route.value = read();
}

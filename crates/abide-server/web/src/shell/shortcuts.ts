import { signal } from "@preact/signals";
import { canStop, stop } from "../state/commands";
import { opened } from "../state/conversation";
import type { Overview } from "../state/overview";
import { togglePanel } from "../state/panel";
import { go, linkInto, linkTo, TABS } from "../state/route";
import { canCreate } from "../state/session";
import { isComposing } from "../ui/controls";
import { FILTER_FIELD, shownOutline } from "./ConversationList";

export const MODIFIER = /Mac|iPhone|iPad/.test(navigator.userAgent) ? "⌘" : "Ctrl";

/** What lies over the page. */
export const overlay = signal<"help" | "switcher" | "sidebar" | undefined>(undefined);

export const SHORTCUTS: Record<string, [keys: string[], meaning: string][]> = {
  Anywhere: [
    [[MODIFIER, "K"], "Go to a conversation or page, or search"],
    [[MODIFIER, "."], "Stop the run"],
  ],
  "While writing": [
    [["Enter"], "Send, or queue behind the run"],
    [[MODIFIER, "Enter"], "Steer the run"],
    [["Shift", "Enter"], "New line"],
    [["Esc"], "Leave the field"],
  ],
  Elsewhere: [
    [["/"], "Write a message"],
    [["N"], "New conversation"],
    [["J"], "Next conversation"],
    [["K"], "Previous conversation"],
    [["F"], "Filter the conversations"],
    [["A"], "What needs a person"],
    [["I"], "Show or hide the inspector"],
    [["1–6"], "The inspector’s tabs"],
    [["?"], "These shortcuts"],
  ],
};

/** Listens until the returned function is called. */
export function listenForShortcuts(overview: Overview): () => void {
  const listener = (event: KeyboardEvent) => {
    if (isComposing(event) || event.altKey || document.querySelector("dialog[open]")) return;
    const command = event.metaKey || event.ctrlKey ? withModifier(event.key) : plain(event, overview);
    if (!command) return;
    event.preventDefault();
    command();
  };
  addEventListener("keydown", listener);
  return () => removeEventListener("keydown", listener);
}

type Command = (() => unknown) | undefined;

function withModifier(key: string): Command {
  const conversation = opened.value;
  if (key === "k") return () => (overlay.value = "switcher");
  if (key === "." && conversation && canStop(conversation)) return () => stop(conversation);
}

function focusFilter() {
  const field = document.getElementById(FILTER_FIELD)!;
  field.focus();
  if (document.activeElement === field) return;
  // In a narrow window it is in the drawer, and takes the focus only once that can be seen.
  overlay.value = "sidebar";
  const retry = () => {
    field.focus();
    if (document.activeElement !== field && field.isConnected && overlay.peek() === "sidebar")
      requestAnimationFrame(retry);
  };
  requestAnimationFrame(retry);
}

function plain({ key, target }: KeyboardEvent, overview: Overview): Command {
  const field = (target as Element).closest<HTMLElement>("input, textarea, select");
  if (field) return key === "Escape" ? () => field.blur() : undefined;

  const conversation = opened.value;
  const tab = TABS[Number(key) - 1];
  if (tab && conversation) return () => go(linkInto(conversation.id, tab));
  const step = (by: number) => {
    const ids = shownOutline(overview).map(({ summary }) => summary.id);
    const next = ids[conversation ? ids.indexOf(conversation.id) + by : 0];
    if (!next) return;
    // With the focus in the list, the composer does not take it, and the next key moves on.
    document.querySelector<HTMLElement>(`.sidebar-list a[href="${linkInto(next)}"]`)?.focus();
    go(linkInto(next));
  };
  return {
    "/": () => document.getElementById("composer")?.focus(),
    "?": () => (overlay.value = "help"),
    Escape: overlay.value && (() => (overlay.value = undefined)),
    n: canCreate.value ? () => go(linkTo("new")) : undefined,
    a: () => go(linkTo("attention")),
    f: focusFilter,
    i: togglePanel,
    j: () => step(1),
    k: () => step(-1),
  }[key];
}

import { signal, type Signal } from "@preact/signals";
import type { Attachment } from "./attachments";
import { stored } from "./browser";
import { session } from "./session";

export interface Draft {
  text: string;
  images: Attachment[];
}

export const NO_DRAFT: Draft = { text: "", images: [] };

export const isEmpty = (draft: Draft) => !draft.text.trim() && draft.images.length === 0;

/** Keeps apart what different people have written in one browser. */
export const ownKey = (kind: string, rest: string) => `${kind}/${encodeURIComponent(session.peek()!.name)}/${rest}`;

const drafts = new Map<string, Signal<Draft>>();

/** What has been typed for a conversation. Every change is stored. */
export function draftFor(conversation: string): Signal<Draft> {
  const key = ownKey("draft", conversation);
  if (!drafts.has(key)) drafts.set(key, storedDraft(key));
  return drafts.get(key)!;
}

/** Tabs share it, so that one with an older copy does not overwrite what was typed in another. */
function storedDraft(key: string): Signal<Draft> {
  const load = () => stored.get<Draft>(key) ?? { ...NO_DRAFT };
  let read = load();
  const draft = signal(read);
  stored.watch(key, () => (draft.value = read = load()));
  draft.subscribe((value) => {
    if (value !== read) stored.set(key, isEmpty(value) ? undefined : value);
  });
  return draft;
}

/** Puts a message back, ahead of whatever has been typed since. */
export function restoreDraft(conversation: string, { text, images }: Draft) {
  const draft = draftFor(conversation);
  draft.value = {
    text: [text, draft.value.text].filter(Boolean).join("\n\n"),
    images: [...images, ...draft.value.images],
  };
}

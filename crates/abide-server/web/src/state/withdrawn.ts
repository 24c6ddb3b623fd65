// Giving a withdrawn input back to its author, whoever withdrew it and from wherever.

import { effect, untracked, type ReadonlySignal } from "@preact/signals";
import { api, respond, v1 } from "../api/client";
import type { Status, Submission } from "../api/types";
import { act, toast } from "./actions";
import { keep } from "./attachments";
import { stored } from "./browser";
import { ownKey, restoreDraft } from "./drafts";
import { session } from "./session";

/** How many inputs a browser remembers having given back. An inbox holds no more by default. */
const REMEMBERED = 100;

export const isWithdrawn = ({ status, entry, text, images }: Submission) =>
  status === "unanswered" && !entry && Boolean(text || images?.length);

/** Puts its text and images into the conversation's draft. */
export async function giveBack(conversation: string, { id, text, images = [] }: Submission) {
  const attach = async ({ blob }: { blob: string }, index: number) => {
    const bytes = await (await respond(v1`/conversations/${conversation}/blobs/${blob}?submission=${id}`, {})).blob();
    return keep(new File([bytes], `Image ${index + 1}`, { type: bytes.type }));
  };
  restoreDraft(conversation, { text, images: await Promise.all(images.map(attach)) });
  toast("The withdrawn message is back in the composer.");
}

/** Tabs share their draft, so only one of them may add to it. */
function claim(submission: string): boolean {
  const key = ownKey("given-back", "");
  const claimed = stored.get<string[]>(key) ?? [];
  if (claimed.includes(submission)) return false;
  stored.set(key, [submission, ...claimed].slice(0, REMEMBERED));
  return true;
}

export async function giveBackIfWithdrawn(conversation: string, id: string) {
  const receipt = await api.get<Submission>(v1`/conversations/${conversation}/submissions/${id}`);
  if (isWithdrawn(receipt) && claim(id)) await giveBack(conversation, receipt);
}

/** Gives back one's own inputs that leave the inbox unplaced, until the returned function is called. */
export function followWithdrawals(conversation: string, status: ReadonlySignal<Status | undefined>): () => void {
  let queued: string[] = [];
  let inTurn: Promise<unknown> = Promise.resolve();
  return effect(() => {
    const me = untracked(() => session.value?.name);
    const own = status.value?.inbox.filter(({ role, author }) => role !== "write" && author === me) ?? [];
    const gone = queued.filter((id) => !own.some((item) => item.id === id));
    queued = own.map(({ id }) => id);
    // Each goes ahead of what the draft has, so the newest goes first.
    for (const id of gone.toReversed()) inTurn = inTurn.then(() => act(() => giveBackIfWithdrawn(conversation, id)));
  });
}

// Renaming, archiving and exporting a conversation.

import { api, respond, v1 } from "../api/client";
import type { ConversationSummary } from "../api/types";
import { act, toast } from "./actions";
import { stored } from "./browser";
import { ownKey } from "./drafts";
import { titleOf } from "./overview";
import { changes } from "./resource";

const MOST_FORMER_NAMES = 100;
/** At four bytes each, they fit in the 255 that a file system allows. */
const FILE_NAME_CHARACTERS = 60;
/** A browser may read a blob well after the click that saves it. */
const BLOB_MS = 60_000;

type FormerName = [name: string, id: string];

/** The server forgets a name at once, but this browser's bookmarks may hold it. Newest first. */
const formerNames = () => stored.get<FormerName[]>(ownKey("names", "former")) ?? [];
const keepFormerNames = (names: FormerName[]) =>
  stored.set(ownKey("names", "former"), names.length > 0 ? names.slice(0, MOST_FORMER_NAMES) : undefined);

/** The id of the conversation that had this name until it was renamed in this browser. */
export const formerlyNamed = (name: string) => formerNames().find(([former]) => former === name)?.[1];

export const forgetFormerNames = (conversation: string) =>
  keepFormerNames(formerNames().filter(([, id]) => id !== conversation));

/** Throws a refusal, for the form to show. */
export async function rename({ id, name: former }: ConversationSummary, name: string) {
  const renamed = await api.patch<ConversationSummary>(v1`/conversations/${id}`, { name });
  if (former) keepFormerNames([[former, id], ...formerNames().filter(([other]) => other !== former)]);
  changes.value++;
  return renamed;
}

export const setArchived = (conversation: string, archived: boolean) =>
  act(async () => {
    await api.patch(v1`/conversations/${conversation}`, { archived });
    toast(archived ? "Archived" : "Back in the list");
  });

/** A link cannot carry the pass, so the text is fetched and then saved. */
export const exportMarkdown = (summary: ConversationSummary) =>
  act(async () => {
    const response = await respond(v1`/conversations/${summary.id}/markdown`, {});
    const href = URL.createObjectURL(await response.blob());
    Object.assign(document.createElement("a"), { href, download: `${fileName(titleOf(summary))}.md` }).click();
    setTimeout(() => URL.revokeObjectURL(href), BLOB_MS);
  });

/** Only a title's letters and digits, so that it can name no folder, hidden file or other type. */
function fileName(title: string) {
  const joined = title.match(/[\p{L}\p{M}\p{N}_]+/gu)?.join("-") ?? "conversation";
  return Array.from(joined).slice(0, FILE_NAME_CHARACTERS).join("").replace(/-$/, "");
}

import { api, PATIENTLY, v1 } from "../api/client";
import { shortId } from "../api/entries";
import { act, toast } from "../state/actions";
import { useConversation } from "../state/conversation";
import { linkTo, redirect } from "../state/route";
import { FormDialog } from "../ui/overlays";

const UNREACHED = "Files, backups and what was sent to a provider or a chat are not reached. This cannot be undone.";

export function EraseEntry({ entry, onClose }: { entry: string; onClose: () => void }) {
  const { id } = useConversation();
  const erase = () =>
    act(async () => {
      await api.delete(v1`/conversations/${id}/entries/${entry}`, PATIENTLY);
      toast("Erased");
    });
  return (
    <FormDialog title={`Erase entry ${shortId(entry)}?`} action="Erase" danger onSubmit={erase} onClose={onClose}>
      <p>
        A tombstone takes its place, here and in forks. Summaries and copies that were made of it go too, but later
        replies that put it in other words stay.
      </p>
      <p>{UNREACHED}</p>
    </FormDialog>
  );
}

export function EraseConversation({ title, onClose }: { title: string; onClose: () => void }) {
  const { id } = useConversation();
  const erase = () =>
    act(async () => {
      await api.delete(v1`/conversations/${id}`, PATIENTLY);
      redirect(linkTo("new"));
      toast("Erased");
    });
  return (
    <FormDialog title={`Erase “${title}”?`} action="Erase" danger onSubmit={erase} onClose={onClose}>
      <p>
        Its work is stopped. Its entries, subagents, documents and images go, and so does its own directory if it is
        shared. Forks keep only what they have added.
      </p>
      <p>{UNREACHED}</p>
    </FormDialog>
  );
}

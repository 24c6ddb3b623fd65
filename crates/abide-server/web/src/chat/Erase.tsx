import { api, PATIENTLY, v1 } from "../api/client";
import { shortId } from "../api/entries";
import type { Heir } from "../api/types";
import { act, toast } from "../state/actions";
import { useConversation } from "../state/conversation";
import { forgetFormerNames } from "../state/filing";
import { useList } from "../state/resource";
import { linkTo, redirect } from "../state/route";
import { Field, type FormValues } from "../ui/controls";
import { FormDialog } from "../ui/overlays";

const MOST_NAMED = 10;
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

export function EraseWithdrawn({ submission, onClose }: { submission: string; onClose: () => void }) {
  const { id } = useConversation();
  const erase = () => act(() => api.delete(v1`/conversations/${id}/submissions/${submission}/content`, PATIENTLY));
  return (
    <FormDialog title="Erase this withdrawn message?" action="Erase" danger onSubmit={erase} onClose={onClose}>
      <p>Its text and images go, and its receipt stays. This cannot be undone.</p>
    </FormDialog>
  );
}

export function EraseConversation({ title, onClose }: { title: string; onClose: () => void }) {
  const { id } = useConversation();
  const heirs = useList<Heir>(v1`/conversations/${id}/heirs`).value.value ?? [];
  const names = heirs.slice(0, MOST_NAMED).map((heir) => heir.name ?? heir.id);
  if (heirs.length > MOST_NAMED) names.push(`and ${heirs.length - MOST_NAMED} more`);
  const erase = (value: FormValues) =>
    act(async () => {
      const forks = value("forks");
      await api.delete(forks ? v1`/conversations/${id}?forks=${forks}` : v1`/conversations/${id}`, PATIENTLY);
      forgetFormerNames(id);
      redirect(linkTo("new"));
      toast(forks === "keep" ? "Erased. Its forks keep the history that they inherit." : "Erased");
    });
  return (
    <FormDialog title={`Erase “${title}”?`} action="Erase" danger onSubmit={erase} onClose={onClose}>
      <p>
        Its work is stopped. Its entries, subagents, documents and images go, and so does its own directory if it is
        shared.
      </p>
      {heirs.length > 0 && (
        <Field label="The history that its forks inherit" hint={`Its forks: ${names.join(", ")}`}>
          <select name="forks" required>
            <option value="">Choose…</option>
            <option value="keep">Keep it in the forks</option>
            <option value="erase">Erase it from the forks too</option>
          </select>
        </Field>
      )}
      <p>{UNREACHED}</p>
    </FormDialog>
  );
}

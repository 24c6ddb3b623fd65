import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { asApiError } from "../api/client";
import type { ConversationSummary } from "../api/types";
import { rename } from "../state/filing";
import { titleOf, useOverview } from "../state/overview";
import { Field, type FormValues } from "../ui/controls";
import { FormDialog } from "../ui/overlays";
import { Sentence } from "../ui/values";

export function RenameDialog({ summary, onClose }: { summary: ConversationSummary; onClose: () => void }) {
  const overview = useOverview();
  const [typed, setTyped] = useState(summary.name ?? "");
  const [problem, setProblem] = useState("");
  const problemId = useId();
  const field = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => field.current!.select(), []);

  const submit = async (value: FormValues) => {
    const name = value("name");
    if (name === summary.name) return true;
    try {
      overview.noteRenamed(await rename(summary, name));
      return true;
    } catch (caught) {
      const { code, message } = asApiError(caught);
      const taken = `There is already a conversation named ${name}, perhaps an archived one. Choose another name.`;
      setProblem(code === "name_taken" ? taken : message);
      field.current?.focus();
      return false;
    }
  };
  return (
    <FormDialog title="Rename the conversation" action="Rename" onSubmit={submit} onClose={onClose}>
      <Field
        label="Name"
        hint={summary.name ? "Copied links keep working. Commands and programs need the new name." : undefined}
      >
        <input
          ref={field}
          name="name"
          required
          dir="auto"
          autocomplete="off"
          placeholder={titleOf(summary)}
          value={typed}
          aria-invalid={Boolean(problem)}
          aria-describedby={problem ? problemId : undefined}
          onInput={(event) => {
            setTyped(event.currentTarget.value);
            setProblem("");
          }}
        />
      </Field>
      {problem && (
        <p id={problemId} class="problem" role="alert">
          <Sentence text={problem} />
        </p>
      )}
    </FormDialog>
  );
}

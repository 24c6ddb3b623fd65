import { draftFor, isEmpty, NO_DRAFT, restoreDraft } from "../state/drafts";
import { go, linkTo } from "../state/route";
import { canCreate } from "../state/session";
import { edit, unsent } from "../state/unsent";
import { Button } from "../ui/controls";
import { Section } from "../ui/display";
import { plural } from "../ui/format";
import { Code } from "../ui/values";

/** What was written for a conversation that can no longer be opened. */
export function Stranded({ conversation }: { conversation: string }) {
  const draft = draftFor(conversation);
  const refused = unsent.value.filter((message) => message.conversation === conversation && message.problem);
  const written = [...refused, draft.value].filter((one) => !isEmpty(one));
  if (written.length === 0) return null;
  const move = () => {
    refused.toReversed().forEach(edit);
    restoreDraft("new", draft.value);
    draft.value = NO_DRAFT;
    go(linkTo("new"));
  };
  return (
    <Section title="What you wrote for it">
      {written.map(({ text, images }, index) => (
        <Code key={index} text={text || plural(images.length, "image")} />
      ))}
      {canCreate.value && <Button onClick={move}>Move to a new conversation</Button>}
    </Section>
  );
}

import { useState } from "preact/hooks";
import { replyOf, shortId } from "../api/entries";
import type { Entry } from "../api/types";
import { EraseEntry } from "../chat/Erase";
import { SourceLink } from "../shell/SourceLink";
import { fork } from "../state/commands";
import { useConversation } from "../state/conversation";
import { useResource } from "../state/resource";
import { linkInto } from "../state/route";
import { isOperator } from "../state/session";
import { Button } from "../ui/controls";
import { Facts, Loaded, Section } from "../ui/display";
import { count, dollars, fullTime, words } from "../ui/format";
import { isRecord, Json } from "../ui/values";
import { Detail, Reference } from "./Detail";
import { Kind } from "./Entries";
import { ContextView } from "./ContextView";

export function EntryDetail({ id, showsContext }: { id: string; showsContext: boolean }) {
  const conversation = useConversation();
  const path = `${conversation.path}/entries/${encodeURIComponent(id)}`;
  const resource = useResource<Entry>(path, { cue: conversation.stored });
  const kind = resource.value.value?.kind;
  const link = (...part: string[]) => linkInto(conversation.id, "entries", id, ...part);
  const [erasing, setErasing] = useState(false);
  const actions = conversation.canAct.value && (
    <>
      <Button icon="fork" onClick={() => fork(conversation.id, id)}>
        Fork here
      </Button>
      {isOperator.value && <Button icon="erase" label="Erase this entry" onClick={() => setErasing(true)} />}
      {erasing && <EraseEntry entry={id} onClose={() => setErasing(false)} />}
    </>
  );
  return (
    <Detail tab="entries" title={`Entry ${shortId(id)}`} badge={kind && <Kind kind={kind} />} actions={actions}>
      <Loaded from={resource}>
        {(entry) => (
          <>
            <nav class="segments" aria-label="Parts of the entry">
              <a href={link()} aria-current={!showsContext}>
                Record
              </a>
              <a href={link("context")} aria-current={showsContext}>
                {entry.kind === "assistant" ? "What the model saw" : "Context up to here"}
              </a>
            </nav>
            {showsContext ? (
              <ContextView key={conversation.transcript.stretch.value.epoch} path={`${path}/context`} />
            ) : (
              <Record entry={entry} />
            )}
          </>
        )}
      </Loaded>
    </Detail>
  );
}

function Record({ entry }: { entry: Entry }) {
  const { id } = useConversation();
  const reply = replyOf(entry);
  const { cost, ...tokens } = reply?.usage ?? {};
  // The server gives it only to an operator.
  const metadata = entry.kind === "user" && isRecord(entry.data) ? entry.data.metadata : undefined;
  return (
    <>
      <Facts
        of={{
          Written: fullTime(entry.at),
          Author: entry.author,
          "Written by": entry.task && entry.conversation === id && <Reference tab="tasks" id={entry.task} />,
          Inherited: entry.conversation !== id && (
            <>
              From <SourceLink id={entry.conversation} inside={["entries", entry.id]} />
            </>
          ),
          "Context starts": entry.head && <Reference tab="entries" id={entry.head} />,
          Model: reply?.model,
          Tokens: Object.entries(tokens)
            .map(([kind, number]) => `${count(number)} ${words(kind).toLowerCase()}`)
            .join(" · "),
          Cost: cost && dollars(cost),
        }}
      />
      {metadata !== undefined && (
        <Section title="Metadata">
          <p class="hint">Sent for tools and hooks. Only an operator sees it.</p>
          <Json value={metadata} />
        </Section>
      )}
      <Json value={{ ...entry, text: undefined }} />
    </>
  );
}

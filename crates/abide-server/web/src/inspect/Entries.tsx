import { callsOf, replyOf, resultOf, shortId, textField, textOf } from "../api/entries";
import type { Entry } from "../api/types";
import { useConversation } from "../state/conversation";
import { linkInto } from "../state/route";
import { Empty, Time } from "../ui/display";
import { excerpt } from "../ui/format";
import { gist } from "../ui/values";
import { VirtualList } from "../ui/VirtualList";

export function Entries({ selected }: { selected?: string }) {
  const { id, transcript } = useConversation();
  const { entries, hasLater, epoch } = transcript.stretch.value;
  if (entries.length === 0) {
    return (
      <Empty icon="document" title="No entries yet">
        Every input, reply and result is kept as an entry, and never changes.
      </Empty>
    );
  }
  return (
    <VirtualList
      key={epoch}
      label="Entries"
      class="listing"
      rows={entries}
      keyOf={(entry) => entry.id}
      estimate={32}
      padding={6}
      target={selected}
      onNearStart={transcript.loadEarlier}
      later={hasLater ? { load: () => transcript.loadLater(), jump: () => transcript.jumpToLatest() } : undefined}
    >
      {(entry) => (
        <a class="row entry-row" href={linkInto(id, "entries", entry.id)} aria-current={entry.id === selected}>
          <span class="id">{shortId(entry.id)}</span>
          <Kind kind={entry.kind} />
          <span class="truncate">{preview(entry)}</span>
          <Time at={entry.at} />
        </a>
      )}
    </VirtualList>
  );
}

export const Kind = ({ kind }: { kind: string }) => (
  <span class="kind truncate" data-kind={kind}>
    {kind}
  </span>
);

function preview(entry: Entry): string {
  const [text, reply, result] = [excerpt(textOf(entry)), replyOf(entry), resultOf(entry)];
  if (result) return `${result.tool}: ${text}`;
  const calls = reply ? callsOf(reply).map(({ name }) => `${name}(…)`) : [];
  return text || calls.join(", ") || excerpt(textField(entry.data, "text") ?? gist(entry.data ?? null));
}

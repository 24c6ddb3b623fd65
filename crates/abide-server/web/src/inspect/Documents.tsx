import { useState } from "preact/hooks";
import type { DocumentHistory, DocumentItem, DocumentRevision } from "../api/types";
import { useConversation } from "../state/conversation";
import { useList, useResource } from "../state/resource";
import { linkInto } from "../state/route";
import { Empty, Loaded, Section } from "../ui/display";
import { excerpt, plural } from "../ui/format";
import { Icon } from "../ui/Icon";
import { Json, PlainText } from "../ui/values";
import { Detail } from "./Detail";
import { differences } from "./difference";

const MOST_REVISIONS = 50;
const MOST_DIFFERENCES = 50;

export function Documents({ kind, documentKey }: { kind?: string; documentKey?: string }) {
  const { id, path, stored } = useConversation();
  return (
    <Loaded from={useList<DocumentItem>(`${path}/documents`, { cue: stored })}>
      {(documents) =>
        documents.length === 0 ? (
          <Empty icon="document" title="No documents yet">
            A document is typed JSON that changes in the same commits as entries and tasks.
          </Empty>
        ) : (
          <nav class="listing documents" aria-label="Documents">
            {documents.map((item) => (
              <a
                key={`${item.kind}/${item.key}`}
                class="row document-row"
                href={linkInto(id, "documents", item.kind, ...(item.key ? [item.key] : []))}
                aria-current={item.kind === kind && (item.key || undefined) === documentKey}
              >
                <Icon name="document" />
                <span class="mono truncate">{nameOf(item.kind, item.key)}</span>
                <span class="meta mono truncate">{excerpt(JSON.stringify(item.value))}</span>
              </a>
            ))}
          </nav>
        )
      }
    </Loaded>
  );
}

const nameOf = (kind: string, key?: string | null) => (key ? `${kind} / ${key}` : kind);

export function DocumentDetail({ kind, documentKey }: { kind: string; documentKey?: string }) {
  const { path, stored } = useConversation();
  const query = documentKey ? `?key=${encodeURIComponent(documentKey)}` : "";
  const history = useResource<DocumentHistory>(`${path}/documents/${encodeURIComponent(kind)}${query}`, {
    cue: stored,
  });
  // The store keeps few earlier values of a document without history, so those seen here are remembered.
  const [seen] = useState(() => new Map<number, DocumentRevision>());
  return (
    <Detail tab="documents" title={nameOf(kind, documentKey)}>
      <Loaded from={history}>
        {({ value, revisions }) => {
          for (const revision of revisions) seen.set(revision.number, revision);
          const kept = [...seen.values()].toSorted((a, b) => b.number - a.number);
          for (const { number } of kept.splice(MOST_REVISIONS)) seen.delete(number);
          return (
            <>
              <Section title="Value">
                <Json value={value} />
              </Section>
              <Section title="Changes" aside="Newest first">
                {kept.length < 2 && (
                  <p class="hint">The store keeps no earlier value. Changes from now on will appear here.</p>
                )}
                {kept.slice(0, -1).map((revision, index) => (
                  <Revision
                    key={revision.number}
                    number={revision.number}
                    before={kept[index + 1]!.value}
                    after={revision.value}
                  />
                ))}
              </Section>
            </>
          );
        }}
      </Loaded>
    </Detail>
  );
}

function Revision({ number, before, after }: { number: number; before: unknown; after: unknown }) {
  const changed = differences(before, after);
  return (
    <div class="revision">
      <span class="id">#{number}</span>
      <ul>
        {changed.slice(0, MOST_DIFFERENCES).map((change) => (
          <li key={change.path}>
            <span>{change.path}</span>
            {change.before !== undefined && (
              <del>
                <PlainText text={JSON.stringify(change.before)} />
              </del>
            )}
            {change.after !== undefined && (
              <ins>
                <PlainText text={JSON.stringify(change.after)} />
              </ins>
            )}
          </li>
        ))}
        {changed.length > MOST_DIFFERENCES && <li>and {plural(changed.length - MOST_DIFFERENCES, "more change")}</li>}
      </ul>
    </div>
  );
}

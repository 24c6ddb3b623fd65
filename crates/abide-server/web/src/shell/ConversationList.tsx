import type { ConversationSummary } from "../api/types";
import { isTouch } from "../state/browser";
import { opened } from "../state/conversation";
import { byActivity, titleOf, useOverview, type Overview } from "../state/overview";
import type { PagedResource } from "../state/resource";
import { linkInto, route } from "../state/route";
import { unsent } from "../state/unsent";
import { Button, isComposing } from "../ui/controls";
import { Age } from "../ui/display";
import { excerpt } from "../ui/format";
import { Icon, Spinner } from "../ui/Icon";

const MOST_INDENT = 3;

export const FILTER_FIELD = "conversation-filter";

const parentOf = (summary: ConversationSummary) => summary.owner?.conversation ?? summary.fork?.parent;

interface Row {
  summary: ConversationSummary;
  depth: number;
}

/** The conversations that are not archived, in the sidebar's order. */
export function outline(overview: Overview): Row[] {
  const known = new Map(overview.conversations.value);
  const open = opened.value?.detail.value.value;
  if (open?.archived) known.delete(open.id);
  else for (const summary of open ? [open, ...open.subagents] : []) known.set(summary.id, summary);
  return arrange(known);
}

/** The rows that the sidebar shows under its filter. */
export function shownOutline(overview: Overview): Row[] {
  const { found, archived } = overview.filter;
  if (!found.value) return outline(overview);
  const known = byActivity(found.value);
  // What is known of the open tree is fresher than the matches.
  const open = opened.value?.detail.value.value;
  if (open && !open.owner && open.archived !== archived.value) known.delete(open.id);
  const tree = open ? [open, ...open.subagents] : [];
  if (tree.some((summary) => known.has(summary.owner?.conversation ?? summary.id)))
    for (const summary of tree) known.set(summary.id, summary);
  return arrange(known);
}

/** Forks and subagents stand below their parents. */
function arrange(known: Map<string, ConversationSummary>): Row[] {
  const children = Map.groupBy(known.values(), parentOf);
  const rootOf = (summary: ConversationSummary): ConversationSummary => {
    const parent = known.get(parentOf(summary) ?? "");
    return parent ? rootOf(parent) : summary;
  };
  const family = (summary: ConversationSummary, depth: number): Row[] => [
    { summary, depth },
    ...(children.get(summary.id) ?? []).flatMap((child) => family(child, depth + 1)),
  ];
  // A family stands where its most recently active member would.
  return [...new Set([...known.values()].map(rootOf))].flatMap((root) => family(root, 0));
}

export function OlderConversations({ of }: { of?: PagedResource<ConversationSummary> }) {
  const overview = useOverview();
  const list = of ?? overview.list;
  return list.value.value?.more ? (
    <Button look="quiet" onClick={list.readMore}>
      Show older ones
    </Button>
  ) : null;
}

export function ConversationFilter() {
  const { text, archived } = useOverview().filter;
  const onKeyDown = (event: KeyboardEvent) => {
    if (isComposing(event)) return;
    if (event.key === "ArrowDown") document.querySelector<HTMLElement>(".sidebar-list a")?.focus();
    else if (event.key === "Escape" && text.value) text.value = "";
    else return;
    event.preventDefault();
    event.stopPropagation();
  };
  return (
    <div class="sidebar-filter">
      <input
        id={FILTER_FIELD}
        type="search"
        aria-label="Filter conversations"
        placeholder={archived.value ? "Filter archived" : "Filter conversations"}
        autocomplete="off"
        value={text.value}
        onInput={(event) => (text.value = event.currentTarget.value)}
        onKeyDown={onKeyDown}
      />
      <Button
        icon="archive"
        label="Show archived"
        pressed={archived.value}
        onClick={() => (archived.value = !archived.value)}
      />
    </div>
  );
}

/** Says why the list is empty, or that it could not be filtered. */
function Outcome({ isEmpty }: { isEmpty: boolean }) {
  const { list, filter } = useOverview();
  const [found, archived] = [filter.found.value, filter.archived.value];
  if (found?.error.value) {
    return (
      <p class="hint" role="alert">
        {found.error.value.message}
      </p>
    );
  }
  if (!isEmpty || !(found ?? list).value.value) return null;
  if (!found || !filter.wanted.value) return <p class="hint">{archived ? "None is archived" : "None yet"}</p>;
  const lookInArchive = () => {
    filter.archived.value = true;
    // The button goes, and the focus must not go with it.
    if (!isTouch.peek()) document.getElementById(FILTER_FIELD)!.focus();
  };
  return (
    <>
      <p class="hint" role="status">
        None matches
      </p>
      {!archived && (
        <Button look="quiet" onClick={lookInArchive}>
          Look in the archive
        </Button>
      )}
    </>
  );
}

export function ConversationList() {
  const overview = useOverview();
  const read = overview.list.value.value;
  const rows = shownOutline(overview);
  const stuck = [...(overview.attention.value.value ?? []), ...unsent.value.filter(({ problem }) => problem)];
  const needy = new Set(stuck.map(({ conversation }) => conversation));
  // A subagent has a row only while its tree is open.
  for (const { origin } of overview.attention.value.value ?? []) needy.add(origin.conversation.id);
  // Its conversation may have been erased after the writer left it.
  const listed = new Set([...outline(overview), ...rows].map(({ summary }) => summary.id));
  const strays = read ? unsent.value.filter(({ problem, conversation }) => problem && !listed.has(conversation)) : [];
  return (
    <section class="sidebar-list" aria-label="Conversations">
      <h2>{overview.filter.archived.value ? "Archived" : "Conversations"}</h2>
      <Outcome isEmpty={rows.length === 0} />
      {strays.map(({ requestId, conversation, text, mayHaveArrived }) => (
        <a key={requestId} class="item" href={linkInto(conversation)}>
          <span class="truncate">
            {mayHaveArrived ? "Not confirmed" : "Not sent"}: {excerpt(text) || "an image"}
          </span>
          <span class="dot warn" role="img" aria-label="Needs a person" />
        </a>
      ))}
      {rows.map(({ summary, depth }) => (
        <a
          key={summary.id}
          class="item"
          style={{ "--depth": Math.min(depth, MOST_INDENT) }}
          href={linkInto(summary.id)}
          title={titleOf(summary)}
          aria-current={route.value[1] === summary.id ? "page" : undefined}
        >
          {parentOf(summary) && <Icon name={summary.owner ? "subagent" : "fork"} />}
          {summary.channel && !parentOf(summary) && <Icon name="channels" />}
          <span class="truncate">{titleOf(summary)}</span>
          {needy.has(summary.id) ? (
            <span class="dot warn" role="img" aria-label="Needs a person" />
          ) : summary.busy ? (
            <span class="live" role="img" aria-label="Working">
              <Spinner />
            </span>
          ) : (
            <Age at={summary.active_at} />
          )}
        </a>
      ))}
      <OlderConversations of={overview.filter.found.value} />
    </section>
  );
}

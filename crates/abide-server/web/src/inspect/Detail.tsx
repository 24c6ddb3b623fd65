import type { ComponentChildren } from "preact";
import { shortId } from "../api/entries";
import { useConversation } from "../state/conversation";
import { linkInto, type Tab } from "../state/route";
import { IconLink } from "../ui/controls";

interface Props {
  tab: Tab;
  title: string;
  /** Shown after the title. */
  badge?: ComponentChildren;
  actions?: ComponentChildren;
  children: ComponentChildren;
}

/** The lower part of the inspector, which shows what is selected in the list above it. */
export function Detail({ tab, title, badge, actions, children }: Props) {
  const { id } = useConversation();
  return (
    <section class="detail" aria-label="Details">
      <header>
        <h2 class="truncate">{title}</h2>
        {badge}
        <span class="spacer" />
        {actions}
        <IconLink icon="close" label="Close details" href={linkInto(id, tab)} />
      </header>
      <div class="pane">{children}</div>
    </section>
  );
}

interface ReferenceProps {
  tab: "entries" | "tasks";
  id: string;
  name?: string;
  /** Where to open it, if not in the open conversation. */
  conversation?: string;
}

export function Reference({ tab, id, name, conversation }: ReferenceProps) {
  const open = useConversation();
  return (
    <a class="reference" href={linkInto(conversation ?? open.id, tab, id)} title={id}>
      {name ?? (tab === "entries" ? "entry" : "task")} {shortId(id)}
    </a>
  );
}

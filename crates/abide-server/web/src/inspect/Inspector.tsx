import { useComputed } from "@preact/signals";
import { useConversation } from "../state/conversation";
import { isPanelWide, togglePanel } from "../state/panel";
import { linkInto, TABS, type Tab } from "../state/route";
import { Button } from "../ui/controls";
import { Loading } from "../ui/display";
import { words } from "../ui/format";
import { Icon } from "../ui/Icon";
import { DocumentDetail, Documents } from "./Documents";
import { Entries } from "./Entries";
import { EntryDetail } from "./EntryDetail";
import { SettingsTab } from "./Settings";
import { Submissions } from "./Submissions";
import { TaskDetail } from "./TaskDetail";
import { Timeline } from "./Timeline";
import { UsageTab } from "./Usage";

/** `inside` is the rest of the address, which selects something in the tab. */
export function Inspector({ tab, inside }: { tab: Tab; inside: string[] }) {
  const { id, status } = useConversation();
  const hasSnapshot = useComputed(() => status.value !== undefined).value;
  return (
    <aside class="inspector" aria-label="Inspector">
      <header class="bar">
        <Button icon="back" class="narrow-only" label="Back to the chat" onClick={togglePanel} />
        <nav class="tabs" aria-label="Inspector tabs">
          {TABS.map((name) => (
            <a
              key={name}
              href={linkInto(id, name)}
              title={words(name)}
              aria-current={name === tab ? "page" : undefined}
            >
              {name === "settings" ? <Icon name="settings" /> : words(name)}
            </a>
          ))}
        </nav>
        <Button
          icon="expand"
          class="wide-only"
          label="Widen the inspector"
          pressed={isPanelWide.value}
          onClick={() => (isPanelWide.value = !isPanelWide.value)}
        />
      </header>
      {hasSnapshot ? <Content tab={tab} inside={inside} /> : <Loading />}
    </aside>
  );
}

function Content({ tab, inside: [selected, part] }: { tab: Tab; inside: string[] }) {
  // A document's view remembers earlier values, which an erasure must reach too.
  const forgotten = useConversation().transcript.forgotten.value;
  switch (tab) {
    case "tasks":
      return (
        <>
          <Timeline selected={selected} />
          {selected && <TaskDetail key={selected} id={selected} />}
        </>
      );
    case "entries":
      return (
        <>
          <Entries selected={selected} />
          {selected && <EntryDetail key={selected} id={selected} showsContext={part === "context"} />}
        </>
      );
    case "submissions":
      return <Submissions selected={selected} />;
    case "documents":
      return (
        <>
          <Documents kind={selected} documentKey={part} />
          {selected && <DocumentDetail key={`${selected}/${part}/${forgotten}`} kind={selected} documentKey={part} />}
        </>
      );
    case "usage":
      return <UsageTab />;
    case "settings":
      return <SettingsTab />;
  }
}

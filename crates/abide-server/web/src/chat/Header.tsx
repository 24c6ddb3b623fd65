import { useState } from "preact/hooks";
import { channelName } from "../api/chats";
import { api } from "../api/client";
import type { Status } from "../api/types";
import { SidebarButton } from "../shell/Page";
import { act, copy, toast } from "../state/actions";
import { compact, fork, stopEverything } from "../state/commands";
import { useConversation } from "../state/conversation";
import { exportMarkdown, setArchived } from "../state/filing";
import { titleOf, useOverview } from "../state/overview";
import { isPanelOpen, togglePanel } from "../state/panel";
import { absolute, go, linkInto } from "../state/route";
import { isOperator } from "../state/session";
import { Button, Field, type FormValues } from "../ui/controls";
import { Badge } from "../ui/display";
import { FormDialog, Menu } from "../ui/overlays";
import { DiagnosisDialog } from "./Diagnosis";
import { EraseConversation } from "./Erase";
import { ChangesDialog } from "./FileChanges";
import { RenameDialog } from "./Rename";

export function Header() {
  const { id, path, detail, status, transcript, canAct } = useConversation();
  const overview = useOverview();
  const [asking, ask] = useState<"compact" | "reset" | "erase" | "why" | "changes" | "rename">();
  const summary = detail.value.value;
  const owner = summary?.owner?.conversation;
  // A subagent is filed with its top-level conversation. Only the server knows whether a member made this one.
  const canFile = summary !== undefined && canAct.value && !owner;
  const close = () => ask(undefined);

  const forkAtEnd = () => {
    transcript.jumpToLatest();
    const last = transcript.stretch.peek().entries.at(-1);
    return last ? fork(id, last.id) : toast("There is nothing to fork yet.", "error");
  };
  const [unheeded, setUnheeded] = useState("");
  // A summary takes a while, and the transcript shows its progress. If it fails, its instructions are offered again.
  const startCompaction = async (value: FormValues) => {
    void compact(id, value("text")).then((worked) => setUnheeded(worked ? "" : value("text")));
    return true;
  };

  return (
    <header class="bar">
      <SidebarButton />
      {owner && (
        <a class="crumb truncate" href={linkInto(owner)}>
          {overview.conversations.value.has(owner) ? overview.title(owner) : "Owner"}
        </a>
      )}
      <h1 class="truncate" title={summary?.name ?? undefined}>
        {summary && titleOf(summary)}
      </h1>
      {summary?.channel ? (
        <Badge icon="channels">{channelName(summary.channel)}</Badge>
      ) : (
        summary?.shared && <Badge icon="people">Shared</Badge>
      )}
      <span role="status">{status.value && <Standing status={status.value} />}</span>
      <span class="spacer" />
      <Menu
        label="Conversation actions"
        items={[
          { icon: "link", label: "Copy link", run: () => copy(absolute(linkInto(id))) },
          canFile && !summary.channel && { icon: "pencil", label: "Rename…", run: () => ask("rename") },
          summary !== undefined && {
            icon: "download",
            label: "Export as Markdown",
            run: () => exportMarkdown(summary),
          },
          canAct.value && { icon: "fork", label: "Fork from the end", run: forkAtEnd },
          canAct.value && { icon: "document", label: "Changes to files…", run: () => ask("changes") },
          canAct.value && { icon: "compact", label: "Compact…", run: () => ask("compact") },
          canAct.value && { icon: "repeat", label: "Reset context…", run: () => ask("reset") },
          canAct.value && { icon: "stop", label: "Stop everything", run: () => stopEverything(id) },
          { icon: "info", label: "Why is it not moving?", run: () => ask("why") },
          { icon: "settings", label: "Settings", run: () => go(linkInto(id, "settings")) },
          canFile && {
            icon: "archive",
            label: summary.archived ? "Unarchive" : "Archive",
            run: () => setArchived(id, !summary.archived),
          },
          isOperator.value && !owner && { icon: "erase", label: "Erase…", run: () => ask("erase") },
        ]}
      />
      <Button icon="panel" label="Inspector" pressed={isPanelOpen.value} onClick={togglePanel} />

      {asking === "compact" && (
        <FormDialog title="Compact the context" action="Compact" onClose={close} onSubmit={startCompaction}>
          <p>
            The model summarizes the older entries, and from then on sees the summary in their place. No entry is lost.
          </p>
          <Field label="What should the summary keep? (optional)">
            <textarea name="text" rows={3} defaultValue={unheeded} />
          </Field>
        </FormDialog>
      )}
      {asking === "rename" && summary && <RenameDialog summary={summary} onClose={close} />}
      {asking === "changes" && <ChangesDialog onClose={close} />}
      {asking === "why" && <DiagnosisDialog onClose={close} />}
      {asking === "erase" && summary && <EraseConversation title={titleOf(summary)} onClose={close} />}
      {asking === "reset" && (
        <FormDialog
          title="Reset the context"
          action="Reset"
          onClose={close}
          onSubmit={(value) => act(() => api.post(`${path}/reset`, { note: value("text") || undefined }))}
        >
          <p>The model starts afresh, and sees nothing from before this point. The history stays here.</p>
          <Field label="A note to start with (optional)">
            <textarea name="text" rows={3} />
          </Field>
        </FormDialog>
      )}
    </header>
  );
}

function Standing({ status: { run, approvals, questions = [] } }: { status: Status }) {
  if (approvals.length > 0) return <Badge tone="warn">Needs approval</Badge>;
  if (questions.length > 0) return <Badge tone="warn">Needs an answer</Badge>;
  if (!run) return null;
  return run.retry ? <Badge tone="warn">Retrying</Badge> : <Badge tone="live">Working</Badge>;
}

// Why a conversation is not moving. The server reads its whole tree to say, so it is asked seldom.

import { useComputed } from "@preact/signals";
import { useEffect, useState } from "preact/hooks";
import type { Cause, Finding } from "../api/types";
import { useConversation } from "../state/conversation";
import { useList } from "../state/resource";
import { linkInto } from "../state/route";
import { Callout, Countdown, Loaded } from "../ui/display";
import { Dialog } from "../ui/overlays";
import { Sentence } from "../ui/values";

/** Work may be stuck once nothing has been stored for this long. */
const QUIET_MS = 3000;
const POLL_MS = 30_000;

/** What holds work up without any other sign in the chat. */
const SILENT_CAUSES: Cause[] = ["restored", "unattended", "blocked_task"];

const useFindings = () => useList<Finding>(`${useConversation().path}/diagnosis`, { everyMs: POLL_MS });

export function DiagnosisDialog({ onClose }: { onClose: () => void }) {
  return (
    <Dialog title="Why it stands as it does" onClose={onClose}>
      <Loaded from={useFindings()}>{(findings) => <Findings findings={findings} onLeave={onClose} />}</Loaded>
    </Dialog>
  );
}

/** Speaks up by itself when there is work, and that work needs a person. */
export function Stuck() {
  const { status, stored } = useConversation();
  const hasWork = useComputed(() => Boolean(status.value?.run ?? status.value?.inbox.length)).value;
  const version = stored.value;
  const [quietAt, setQuietAt] = useState<number>();
  useEffect(() => {
    const timer = setTimeout(() => setQuietAt(version), QUIET_MS);
    return () => clearTimeout(timer);
  }, [version]);
  return hasWork && quietAt === version ? <SilentCauses /> : null;
}

function SilentCauses() {
  const findings = useFindings().value.value?.filter(({ cause }) => SILENT_CAUSES.includes(cause)) ?? [];
  return findings.length > 0 ? <Findings findings={findings} /> : null;
}

function Findings({ findings, onLeave }: { findings: Finding[]; onLeave?: () => void }) {
  return (
    <section class="stack" aria-label="Diagnosis">
      {findings.map(({ conversation, task, needs_person: needsPerson, summary, remedy, detail, until }, index) => (
        <Callout key={index} tone={needsPerson ? "warn" : "neutral"} icon={needsPerson ? "alert" : "info"}>
          <strong>{summary}</strong>
          {detail && (
            <p>
              <Sentence text={detail} />
            </p>
          )}
          {remedy && (
            <p>
              <Sentence text={remedy} />
            </p>
          )}
          {until && (
            <p>
              It ends <Countdown to={until} />.
            </p>
          )}
          {task && (
            <p>
              <a href={linkInto(conversation, "tasks", task)} onClick={onLeave}>
                See its task
              </a>
            </p>
          )}
        </Callout>
      ))}
    </section>
  );
}

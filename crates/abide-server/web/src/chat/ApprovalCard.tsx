import type { ComponentChildren } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { Approval } from "../api/types";
import { decide } from "../state/commands";
import { isOperator } from "../state/session";
import { Button } from "../ui/controls";
import { Countdown } from "../ui/display";
import { Icon } from "../ui/Icon";
import { Arguments } from "../ui/values";

/** `children` say where the call comes from. */
export function ApprovalCard({ approval, children }: { approval: Approval; children?: ComponentChildren }) {
  const [note, setNote] = useState("");
  // They never change, and may be too long to draw again for each letter of the note.
  const shown = useMemo(() => <Arguments exact value={approval.arguments} />, [approval.id]);
  return (
    <section class="need warn" aria-label={`Approval of ${approval.tool}`}>
      <header>
        <Icon name="shield" />
        <h3>
          Run <code>{approval.tool}</code>?
        </h3>
        <span class="meta">
          Expires <Countdown to={approval.expires_at} />
        </span>
      </header>
      <p class="hint">{approval.reason}</p>
      {shown}
      {children}
      {isOperator.value ? (
        <div class="actions">
          <input
            aria-label="Note"
            placeholder="Add a note"
            value={note}
            onInput={(event) => setNote(event.currentTarget.value)}
          />
          <Button onClick={() => decide(approval.id, false, note)}>Deny</Button>
          <Button look="primary" icon="check" onClick={() => decide(approval.id, true, note)}>
            Approve
          </Button>
        </div>
      ) : (
        <p class="hint">Waiting for the operator to decide.</p>
      )}
    </section>
  );
}

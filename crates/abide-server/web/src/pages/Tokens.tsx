import { useState } from "preact/hooks";
import { api, v1 } from "../api/client";
import type { IssuedToken, Role, Token } from "../api/types";
import { Page } from "../shell/Page";
import { act } from "../state/actions";
import { titleOf, useOverview } from "../state/overview";
import { useList } from "../state/resource";
import { absolute } from "../state/route";
import { Button, Field, type FormValues } from "../ui/controls";
import { Avatar, Badge, Empty, Loaded, Section, Time } from "../ui/display";
import { words } from "../ui/format";
import { Dialog, FormDialog } from "../ui/overlays";
import { Code } from "../ui/values";

const ROLES: Record<Role, string> = {
  viewer: "Reads and watches.",
  member: "Also writes, steers and stops. Tools that are not harmless wait for your approval.",
  operator: "Does everything that you can, including running commands on this machine.",
};

export function TokensPage() {
  const overview = useOverview();
  const [adding, setAdding] = useState(false);
  const [created, setCreated] = useState<IssuedToken>();
  const [revoking, setRevoking] = useState<string>();
  const actions = (
    <Button look="primary" icon="plus" onClick={() => setAdding(true)}>
      New token
    </Button>
  );
  return (
    <Page
      title="Tokens"
      lead="Give each person or program a token of their own. Its name is recorded with all that they send."
      actions={actions}
    >
      <Loaded from={useList<Token>(v1`/tokens`)}>
        {(tokens) =>
          tokens.length === 0 ? (
            <div class="card">
              <Empty icon="key" title="Only you have access">
                A token lets someone else watch a conversation, or join in.
              </Empty>
            </div>
          ) : (
            <ul class="card">
              {tokens.map(({ name, role, conversations, created_at: at }) => (
                <li key={name} class="record">
                  <Avatar name={name} />
                  <div class="record-text">
                    <h3>{name}</h3>
                    <p class="hint">
                      {conversations
                        ? `Only ${conversations.map((id) => overview.title(id)).join(", ")}`
                        : "All conversations"}{" "}
                      · made <Time at={at} />
                    </p>
                  </div>
                  <Badge>{words(role)}</Badge>
                  <Button onClick={() => setRevoking(name)}>Revoke</Button>
                </li>
              ))}
            </ul>
          )
        }
      </Loaded>
      {adding && <TokenForm onCreated={setCreated} onClose={() => setAdding(false)} />}
      {created && (
        <Dialog title={`The token for ${created.name}`} onClose={() => setCreated(undefined)}>
          <p>Copy it now. It will not be shown again.</p>
          <Section title="Sign-in link">
            <Code text={absolute(`#token=${encodeURIComponent(created.token)}`)} />
          </Section>
          <Section title="Token">
            <Code text={created.token} />
          </Section>
        </Dialog>
      )}
      {revoking && (
        <FormDialog
          title={`Revoke ${revoking}?`}
          action="Revoke"
          danger
          onClose={() => setRevoking(undefined)}
          onSubmit={() => act(() => api.delete(v1`/tokens/${revoking}`))}
        >
          <p>Whoever uses this token loses access. What they have written stays.</p>
        </FormDialog>
      )}
    </Page>
  );
}

function TokenForm({ onCreated, onClose }: { onCreated: (token: IssuedToken) => void; onClose: () => void }) {
  const [role, setRole] = useState<Role>("member");
  const conversations = [...useOverview().conversations.value.values()];
  const create = (value: FormValues, data: FormData) => {
    const chosen = data.getAll("conversations");
    const body = { name: value("name"), role, conversations: chosen.length > 0 ? chosen : undefined };
    return act(async () => onCreated(await api.post(v1`/tokens`, body)));
  };
  return (
    <FormDialog title="New token" action="Create" onSubmit={create} onClose={onClose}>
      <Field label="Name">
        <input name="name" required autocomplete="off" />
      </Field>
      <Field label="Role" hint={ROLES[role]}>
        <select value={role} onChange={(event) => setRole(event.currentTarget.value as Role)}>
          {Object.keys(ROLES).map((name) => (
            <option key={name} value={name}>
              {words(name)}
            </option>
          ))}
        </select>
      </Field>
      {role !== "operator" && conversations.length > 0 && (
        <fieldset class="field">
          <legend class="field-label">Limit it to</legend>
          <div class="choices">
            {conversations.map((summary) => (
              <label key={summary.id}>
                <input type="checkbox" name="conversations" value={summary.id} />
                <span class="truncate">{titleOf(summary)}</span>
              </label>
            ))}
          </div>
          <p class="hint">With none chosen, it reaches every conversation.</p>
        </fieldset>
      )}
    </FormDialog>
  );
}

import { useState } from "preact/hooks";
import { api, v1 } from "../api/client";
import type { IssuedToken, Role, Token } from "../api/types";
import { Page } from "../shell/Page";
import { act, toast } from "../state/actions";
import { useOverview } from "../state/overview";
import { POLL_MS, useList } from "../state/resource";
import { absolute } from "../state/route";
import { Button, Field, type FormValues } from "../ui/controls";
import { Avatar, Badge, Empty, Loaded, Section, Time } from "../ui/display";
import { words } from "../ui/format";
import { Dialog, FormDialog } from "../ui/overlays";
import { Code } from "../ui/values";
import { ReachDialog, ReachPicker, type Reach } from "./TokenReach";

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
  const [opening, setOpening] = useState<Token>();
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
      <Loaded from={useList<Token>(v1`/tokens`, { everyMs: POLL_MS })}>
        {(tokens) =>
          tokens.length === 0 ? (
            <div class="card">
              <Empty icon="key" title="Only you have access">
                A token lets someone else watch a conversation, or join in.
              </Empty>
            </div>
          ) : (
            <ul class="card">
              {tokens.map((token) => (
                <li key={token.name} class="record">
                  <Avatar name={token.name} />
                  <div class="record-text">
                    <h3>{token.name}</h3>
                    <p class="hint">
                      {reachOf(token, (id) => overview.title(id))} · made <Time at={token.created_at} />
                    </p>
                  </div>
                  <Badge>{words(token.role)}</Badge>
                  {token.role !== "operator" && <Button onClick={() => setOpening(token)}>Conversations…</Button>}
                  <Button onClick={() => setRevoking(token.name)}>Revoke</Button>
                </li>
              ))}
            </ul>
          )
        }
      </Loaded>
      {adding && <TokenForm onCreated={setCreated} onClose={() => setAdding(false)} />}
      {opening && <ReachDialog token={opening} onClose={() => setOpening(undefined)} />}
      {created && (
        <Dialog isPrecious title={`The token for ${created.name}`} onClose={() => setCreated(undefined)}>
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
          <p>Whoever uses this token loses access, and their schedules are cancelled. What they have written stays.</p>
        </FormDialog>
      )}
    </Page>
  );
}

const TITLES_SHOWN = 5;

function reachOf({ conversations, may_create: mayCreate }: Token, title: (id: string) => string) {
  if (!conversations) return "All conversations";
  if (conversations.length === 0) return mayCreate ? "Only what it creates" : "No conversation";
  const more = conversations.length - TITLES_SHOWN;
  return `Only ${conversations.slice(0, TITLES_SHOWN).map(title).join(", ")}${more > 0 ? ` and ${more} more` : ""}`;
}

const UNLIMITED = "An operator cannot be limited to some conversations. Untick them, or choose another role.";

function TokenForm({ onCreated, onClose }: { onCreated: (token: IssuedToken) => void; onClose: () => void }) {
  const [role, setRole] = useState<Role>("member");
  const [reach, setReach] = useState<Reach>({ all: false, conversations: [] });
  const isLimited = !reach.all && reach.conversations.length > 0;
  const create = async (value: FormValues) => {
    if (role === "operator" && isLimited) {
      toast(UNLIMITED, "error");
      return false;
    }
    const { all, conversations } = reach;
    const limits = role !== "operator" && { all, conversations: conversations.length > 0 ? conversations : undefined };
    const body = { name: value("name"), role, ...limits };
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
      {(role !== "operator" || isLimited) && (
        <ReachPicker role={role} reach={reach} onChange={setReach} hint={hintFor(role, reach)} />
      )}
    </FormDialog>
  );
}

function hintFor(role: Role, { conversations }: Reach) {
  if (role === "operator") return UNLIMITED;
  if (role === "viewer") return "You can open and close conversations later.";
  return conversations.length > 0
    ? "It can fork these, but create no other. You can open and close conversations later."
    : "With none chosen, it sees only the conversations that it creates. You can open yours later.";
}

import { channelName } from "../api/chats";
import { canStop, configure, stop } from "../state/commands";
import { useConversation } from "../state/conversation";
import { draftFor, NO_DRAFT } from "../state/drafts";
import { setArchived } from "../state/filing";
import { linkInto, linkTo } from "../state/route";
import { canWrite, session } from "../state/session";
import { send, type WhenBusy } from "../state/unsent";
import { Button } from "../ui/controls";
import { Callout } from "../ui/display";
import { count } from "../ui/format";
import { Icon } from "../ui/Icon";
import { Sentence } from "../ui/values";
import { Composer } from "./Composer";
import { ModelPicker } from "./ModelPicker";
import { Waiting } from "./Waiting";

/** Everything below the transcript. */
export function Dock({ onSent }: { onSent: () => void }) {
  const conversation = useConversation();
  const { id, status, canAct } = conversation;
  const { run, settings, problem } = status.value ?? {};
  const { archived, channel, answers_chat: answersChat } = conversation.detail.value.value ?? {};
  const draft = draftFor(id);
  const onSend = (whenBusy: WhenBusy) => {
    send(id, draft.value, whenBusy);
    draft.value = NO_DRAFT;
    onSent();
  };
  return (
    <div class="dock column">
      {problem && (
        <Callout tone="bad">
          <Sentence text={problem} />
        </Callout>
      )}
      {settings && !settings.model && !session.value!.default_model && (
        <Callout tone="warn">
          No model is set, so nothing will be answered. <a href={linkTo("new")}>See how to set one</a>
        </Callout>
      )}
      {archived && (
        <Callout
          tone="neutral"
          icon="archive"
          actions={canAct.value && <Button onClick={() => setArchived(id, false)}>Unarchive</Button>}
        >
          This conversation is archived. Its next message brings it back.
        </Callout>
      )}
      <Waiting />
      {channel && canAct.value && (
        <p class="hint">
          {answersChat
            ? `Every answer here is sent to the ${channelName(channel)} chat. To talk in private, fork it.`
            : `The ${channelName(channel)} chat is switched off, so no answer here is sent to it.`}
        </p>
      )}
      {canAct.value ? (
        <Composer
          draft={draft}
          placeholder={run ? "Steer the run, or queue a message" : "Write a message"}
          onSend={onSend}
          onStop={canStop(conversation) ? () => stop(conversation) : undefined}
        >
          {settings && <ModelPicker model={settings.model} onChange={(model) => configure(id, { model })} />}
          <ContextGauge />
        </Composer>
      ) : (
        <p class="read-only">
          <Icon name="eye" />
          {canWrite.value
            ? "You can only read this conversation, because it is not shared. The operator can share it in its Settings."
            : "You are watching. A viewer’s token cannot send."}
        </p>
      )}
    </div>
  );
}

function ContextGauge() {
  const { id, usage } = useConversation();
  const { tokens, window } = usage.value.value?.context ?? {};
  if (!tokens || !window) return null;
  const percent = Math.min(100, Math.ceil((100 * tokens) / window));
  const label = `Context: ${count(tokens)} of ${count(window)} tokens`;
  return (
    <a class="gauge" href={linkInto(id, "usage")} title={label} aria-label={label}>
      <svg viewBox="0 0 16 16" aria-hidden="true">
        <circle cx="8" cy="8" r="6" />
        <circle cx="8" cy="8" r="6" pathLength="100" stroke-dasharray={`${percent} 100`} />
      </svg>
      {percent}%
    </a>
  );
}

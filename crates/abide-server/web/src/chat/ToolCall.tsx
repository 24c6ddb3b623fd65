import { useLayoutEffect, useRef } from "preact/hooks";
import { imagesOf, resultOf, textField, textOfContent } from "../api/entries";
import type { CallView, Entry, ToolResult } from "../api/types";
import { abortTask } from "../state/commands";
import { useConversation } from "../state/conversation";
import { titleOf } from "../state/overview";
import { linkInto } from "../state/route";
import { isOperator } from "../state/session";
import { Button } from "../ui/controls";
import { Badge, type Tone } from "../ui/display";

import { Icon } from "../ui/Icon";
import { CALL_ERRORS } from "../inspect/tasks";
import { Arguments, breakable, Code, gist } from "../ui/values";
import { Fold } from "./Fold";
import { Images } from "./Images";

const STATES: Record<CallView["state"], [Tone, string]> = {
  checking: ["live", "Checking"],
  awaiting_approval: ["warn", "Needs approval"],
  running: ["live", "Running"],
  parked: ["live", "Waiting"],
};

interface Props {
  foldId: string;
  callId: string;
  name: string;
  args: unknown;
  result?: Entry;
}

export function ToolCall({ foldId, callId, name, args, result: entry }: Props) {
  const { id, status, detail } = useConversation();
  const result = entry && resultOf(entry);
  const live = result ? undefined : status.value?.calls.find(({ call }) => call.id === callId);
  const task = live?.task ?? entry?.task;
  const subagentId = textField(result?.details, "subagent");
  const subagent = detail.value.value?.subagents.find((one) => one.id === subagentId || one.owner?.task === task);
  const text = result && textOfContent(result.content);

  const summary = (
    <>
      <Icon name={subagent ? "subagent" : "tool"} />
      <span class="call-name truncate">{name}</span>
      <span class="call-gist truncate">{gist(args)}</span>
      <Standing live={live} result={result} />
    </>
  );
  return (
    <div class="call" role="group" aria-label={`Call of ${name}`}>
      <Fold id={foldId} class="call-fold" summary={summary}>
        <Arguments value={args} />
        {text && <Code text={text} />}
        <div class="actions links">
          {task && <a href={linkInto(id, "tasks", task)}>Task</a>}
          {entry && <a href={linkInto(id, "entries", entry.id)}>Result’s entry</a>}
          {live && isOperator.value && (
            <Button icon="stop" onClick={() => abortTask(live.task)}>
              Stop this call
            </Button>
          )}
        </div>
      </Fold>
      {live && <LiveOutput task={live.task} />}
      {result && <Images images={imagesOf(result.content)} entry={entry.id} />}
      {subagent && (
        <a class="call-subagent" href={linkInto(subagent.id)} title={titleOf(subagent)}>
          Open the subagent
          <Icon name="chevron" />
          {subagent.busy && <Badge tone="live">Working</Badge>}
        </a>
      )}
    </div>
  );
}

function Standing({ live, result }: { live?: CallView; result?: ToolResult }) {
  if (result && !result.error) {
    return (
      <span class="call-done" role="img" aria-label="Done">
        <Icon name="check" />
      </span>
    );
  }
  const failure: [Tone, string] = result?.error ? CALL_ERRORS[result.error] : ["neutral", "No result"];
  const [tone, label] = live ? STATES[live.state] : failure;
  return <Badge tone={tone}>{label}</Badge>;
}

function LiveOutput({ task }: { task: string }) {
  const output = useConversation().outputs.value[task];
  const box = useRef<HTMLPreElement>(null);
  const following = useRef(true);
  useLayoutEffect(() => {
    if (box.current && following.current) box.current.scrollTop = box.current.scrollHeight;
  }, [output]);
  const onScroll = (event: Event) => {
    const { scrollHeight, scrollTop, clientHeight } = event.currentTarget as HTMLElement;
    following.current = scrollHeight - scrollTop - clientHeight < 8;
  };
  return output ? (
    <pre ref={box} class="call-output" tabIndex={0} onScroll={onScroll}>
      {breakable(output)}
    </pre>
  ) : null;
}

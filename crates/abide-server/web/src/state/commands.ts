// What a person can ask of a conversation, wherever the control for it stands.

import { api, PATIENTLY, v1 } from "../api/client";
import type { Compacted, Settings, Summary } from "../api/types";
import { act, toast } from "./actions";
import { go, linkInto } from "./route";
import { readSession } from "./session";

export const stop = (conversation: string, background = false) =>
  act(() => api.post(v1`/conversations/${conversation}/abort`, { background }));

export const carryOn = (conversation: string) => act(() => api.post(v1`/conversations/${conversation}/continue`));

export const withdraw = (conversation: string, submission: string) =>
  act(() => api.delete(v1`/conversations/${conversation}/submissions/${submission}`));

export const configure = (conversation: string, change: Partial<Record<keyof Settings, unknown>>) =>
  act(() => api.patch(v1`/conversations/${conversation}/settings`, change));

const COMPACTED: Record<Compacted, string> = {
  summarized: "The older entries were summarized.",
  queued: "The summary will land at the run’s next boundary.",
  stale: "A reset or another compaction got there first.",
  nothing: "The context is too short to compact.",
  declined: "A hook declined to compact.",
};

export const compact = (conversation: string, instructions: string) =>
  act(async () => {
    const path = v1`/conversations/${conversation}/compact`;
    const { outcome } = await api.post<{ outcome: Compacted }>(
      path,
      { instructions: instructions || undefined },
      PATIENTLY,
    );
    toast(COMPACTED[outcome]);
  });

export const decide = (approval: string, allow: boolean, note: string) =>
  act(() => api.post(v1`/approvals/${approval}`, { allow, note: note || undefined }));

export const abortTask = (task: string) => act(() => api.post(v1`/tasks/${task}/abort`));

export const fork = (conversation: string, at: string) =>
  act(async () => {
    const { id } = await api.post<Summary>(v1`/conversations/${conversation}/forks`, { at });
    go(linkInto(id));
    toast("Forked. The original is unchanged.");
  });

export const startDemo = () =>
  act(async () => {
    const { id } = await api.post<{ id: string }>(v1`/demo`);
    await readSession();
    go(linkInto(id));
  });

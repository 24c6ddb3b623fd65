// What the sidebar shows of the whole store.

import { computed, effect, signal, untracked, type Signal } from "@preact/signals";
import { createContext } from "preact";
import { useContext } from "preact/hooks";
import { api, reachable, v1 } from "../api/client";
import type { AttentionItem, ChannelHealth, ExtensionSummary, OutboxMessage, ConversationSummary } from "../api/types";
import { ListFilter } from "./filter";
import { listResource, PagedResource, POLL_MS } from "./resource";
import { isOperator, readSession } from "./session";

export const titleOf = (summary: Pick<ConversationSummary, "distinct_title">) =>
  summary.distinct_title || "New conversation";

export const isUndelivered = (message: OutboxMessage) => ["unknown", "dead", "expired"].includes(message.state);

/** By id, most recently active first. The server orders them only to the minute. */
export function byActivity(list: PagedResource<ConversationSummary>) {
  const all = list.value.value?.pages.flat() ?? [];
  return new Map(all.toSorted((a, b) => b.active_at - a.active_at).map((one) => [one.id, one]));
}

export class Overview {
  readonly list = new PagedResource<ConversationSummary>(v1`/conversations?limit=50`);
  readonly filter = new ListFilter();
  readonly attention = listResource<AttentionItem>(v1`/attention`);
  readonly channels = listResource<ChannelHealth>(v1`/channels`);
  readonly outbox = listResource<OutboxMessage>(v1`/outbox?limit=100`);
  readonly extensions = listResource<ExtensionSummary>(v1`/extensions`);

  /** Those that are not archived, whatever the filter says. */
  readonly conversations = computed(() => byActivity(this.list));
  readonly undelivered = computed(() => this.outbox.value.value?.filter(isUndelivered) ?? []);
  readonly broken = computed(() => this.extensions.value.value?.filter((extension) => extension.error) ?? []);
  readonly unhealthy = computed(() => this.channels.value.value?.filter((channel) => !channel.healthy) ?? []);
  readonly needs = computed(() => (this.attention.value.value?.length ?? 0) + this.undelivered.value.length);

  /** Keeps it current until the returned function is called. */
  follow(): () => void {
    const resources = [
      this.list,
      this.attention,
      ...(isOperator.value ? [this.channels, this.outbox, this.extensions] : []),
    ];
    const stops = resources.map((resource) => resource.follow({ everyMs: POLL_MS }));
    stops.push(this.filter.follow(), rereadSessionAfterOutages());
    return () => stops.forEach((stop) => stop());
  }

  title(conversation: string): string {
    const summary = this.conversations.value.get(conversation) ?? this.#unlisted(conversation);
    return summary ? titleOf(summary) : conversation;
  }

  #asked = new Map<string, Signal<ConversationSummary | undefined>>();

  noteRenamed(summary: ConversationSummary) {
    const asked = this.#asked.get(summary.id);
    if (asked) asked.value = summary;
  }

  /** An older or archived one is read by itself, once. One that cannot be read keeps its id. */
  #unlisted(id: string) {
    if (!this.#asked.has(id) && this.list.value.value) {
      const summary = signal<ConversationSummary | undefined>(undefined);
      this.#asked.set(id, summary);
      api.get<ConversationSummary>(v1`/conversations/${id}`).then(
        (read) => (summary.value = read),
        () => {},
      );
    }
    return this.#asked.get(id)?.value;
  }
}

/** A server that has restarted may have other models and tools. */
function rereadSessionAfterOutages() {
  let wasReachable = true;
  return effect(() => {
    if (reachable.value && !wasReachable) untracked(readSession).catch(() => {});
    wasReachable = reachable.value;
  });
}

export const OverviewContext = createContext<Overview>(null!);
export const useOverview = () => useContext(OverviewContext);

import { computed, effect, signal } from "@preact/signals";
import { v1 } from "../api/client";
import type { ConversationSummary } from "../api/types";
import { PagedResource } from "./resource";

const TYPING_MS = 200;
/** To fill a page, the server may have to read every conversation. */
const POLL_MS = 15_000;

/** What the sidebar's list is narrowed to. The server does it, since the page holds only the latest conversations. */
export class ListFilter {
  readonly text = signal("");
  readonly archived = signal(false);
  /** What it admits, unless it narrows nothing. While a new text is looked for, the last one's matches stay. */
  readonly found = signal<PagedResource<ConversationSummary> | undefined>(undefined);
  readonly wanted = computed(() => this.text.value.trim());

  /** Keeps it current until the returned function is called. */
  follow(): () => void {
    let wasArchived = false;
    return effect(() => {
      const [text, archived] = [this.wanted.value, this.archived.value];
      const isOtherList = archived !== wasArchived;
      wasArchived = archived;
      if (!text && !archived) return void (this.found.value = undefined);

      const path = v1`/conversations?limit=50&archived=${String(archived)}&filter=${text}`;
      const list = new PagedResource<ConversationSummary>(path);
      if (isOtherList) this.found.value = list;
      const stops: (() => void)[] = [];
      const show = () => void ((list.value.value ?? list.error.value) && (this.found.value = list));
      const start = () => stops.push(list.follow({ everyMs: POLL_MS }), effect(show));
      const timer = setTimeout(start, isOtherList ? 0 : TYPING_MS);
      return () => {
        clearTimeout(timer);
        stops.forEach((stop) => stop());
      };
    });
  }
}

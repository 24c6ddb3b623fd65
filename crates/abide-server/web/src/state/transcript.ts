import { signal } from "@preact/signals";
import { api, asApiError, v1, type Page } from "../api/client";
import { ordinal } from "../api/entries";
import type { Entry } from "../api/types";

const PAGE = 200;
/** After an outage, up to this many missed entries are fetched. With more, the transcript starts again at the end. */
const MOST_MISSED = 1000;
/** A tab that is left open keeps this many entries, besides as many as its reader has paged through. */
const MOST_FOLLOWED = 2000;

/** A run of entries with none missing. */
export interface Stretch {
  entries: Entry[];
  hasEarlier: boolean;
  hasLater: boolean;
  /** Changes when the stretch is replaced by one elsewhere, so that a list does not try to keep its place. */
  epoch: number;
}

const lastOrdinal = (entries: Entry[]) => (entries.length > 0 ? ordinal(entries.at(-1)!.id) : -1);

/** The loaded part of a conversation's entries. It grows at both ends, and joins the live view where they meet. */
export class Transcript {
  readonly stretch = signal<Stretch>({ entries: [], hasEarlier: false, hasLater: false, epoch: 0 });
  readonly error = signal("");
  /** Moves whenever what was read earlier may have been erased. */
  readonly forgotten = signal(0);
  #path: string;
  /** The live view's entries, and the one before them. */
  #tail: Entry[] = [];
  #beforeTail: string | undefined;
  #loading = new Set<string>();
  #jumps = 0;
  #paged = 0;

  constructor(conversation: string) {
    this.#path = v1`/conversations/${conversation}/entries`;
  }

  /**
   * Takes a snapshot's entries, and fetches any that were written while no stream was open. What is loaded can no longer
   * be trusted after a snapshot in the middle of a stream, an erasure while there was none, or a restore of the store.
   */
  async restart(entries: Entry[], earlier: string | undefined, isMidStream: boolean) {
    const known = this.#tail.at(-1);
    [this.#tail, this.#beforeTail] = [entries, earlier];
    if (!known) return this.#extend({ entries, hasEarlier: Boolean(earlier) });
    const last = ordinal(known.id);
    const hasErasure = (some: Entry[]) => some.some(({ id, kind }) => kind === "erasure" && ordinal(id) > last);
    const hasGap = earlier !== undefined && ordinal(earlier) >= last;
    const isRewound = !hasGap && !entries.some(({ id, at }) => id === known.id && at === known.at);
    if (isMidStream || isRewound || hasErasure(entries)) return this.#forget();
    this.#extend({});
    if (!hasGap) return;

    const missed = (await this.#load(`limit=${MOST_MISSED}&after=${known.id}`))?.items ?? [];
    if (lastOrdinal(missed) < ordinal(earlier) || hasErasure(missed)) return this.#forget();
    const now = this.stretch.peek().entries;
    const end = lastOrdinal(now);
    if (end >= last) this.#extend({ entries: now.concat(missed.filter(({ id }) => ordinal(id) > end)) });
  }

  append(entries: Entry[]) {
    this.#tail = this.#tail.concat(entries);
    const { entries: held, hasLater } = this.stretch.peek();
    if (hasLater) return;
    const excess = held.length - this.#paged - MOST_FOLLOWED;
    this.#extend(excess > 0 ? { entries: held.slice(excess), hasEarlier: true } : {});
  }

  shrink(earlier: string) {
    this.#tail = this.#tail.filter((entry) => ordinal(entry.id) > ordinal(earlier));
    this.#beforeTail = earlier;
  }

  readonly loadEarlier = async () => {
    const { entries, hasEarlier } = this.stretch.peek();
    if (!hasEarlier || !entries[0]) return;
    const page = await this.#load(`limit=${PAGE}&before=${entries[0].id}`);
    const now = this.stretch.peek().entries;
    if (page && now[0]?.id === entries[0].id) {
      this.#paged += page.items.length;
      this.#extend({ entries: page.items.concat(now), hasEarlier: Boolean(page.next) });
    }
  };

  readonly loadLater = async () => {
    const { entries, hasLater } = this.stretch.peek();
    if (!hasLater) return;
    const page = await this.#load(`limit=${PAGE}&after=${entries.at(-1)!.id}`);
    const now = this.stretch.peek().entries;
    if (page && lastOrdinal(now) === lastOrdinal(entries)) {
      this.#paged += page.items.length;
      this.#extend({ entries: now.concat(page.items) });
    }
  };

  /** Loads the entries around one, unless it is there already. */
  async reveal(id: string) {
    const jump = ++this.#jumps;
    if (this.stretch.peek().entries.some((entry) => entry.id === id)) return;
    const entry = encodeURIComponent(id);
    const [before, self, after] = await Promise.all([
      api.get<Page<Entry>>(`${this.#path}?limit=${PAGE}&before=${entry}`),
      api.get<Entry>(`${this.#path}/${entry}`),
      api.get<Page<Entry>>(`${this.#path}?limit=${PAGE}&after=${entry}`),
    ]);
    if (jump === this.#jumps) this.#jump([...before.items, self, ...after.items], Boolean(before.next));
  }

  jumpToLatest() {
    this.#jumps++;
    if (this.stretch.peek().hasLater) this.#showTail();
  }

  #forget() {
    this.#jumps++;
    this.#loading = new Set();
    this.forgotten.value++;
    this.#showTail();
  }

  #showTail() {
    this.#jump(this.#tail, Boolean(this.#beforeTail));
  }

  #jump(entries: Entry[], hasEarlier: boolean) {
    this.#paged = 0;
    this.#extend({ entries, hasEarlier, epoch: this.stretch.peek().epoch + 1 });
  }

  /** Changes the stretch, and joins the live view to it if nothing lies between them. */
  #extend(change: Partial<Stretch>) {
    const stretch = { ...this.stretch.peek(), ...change };
    const hasLater = this.#beforeTail !== undefined && lastOrdinal(stretch.entries) < ordinal(this.#beforeTail);
    if (!hasLater && this.#tail[0]) {
      const [first, last] = [ordinal(this.#tail[0].id), lastOrdinal(this.#tail)];
      const older = stretch.entries.slice(0, stretch.entries.findLastIndex(({ id }) => ordinal(id) < first) + 1);
      const newer = stretch.entries.slice(stretch.entries.findLastIndex(({ id }) => ordinal(id) <= last) + 1);
      stretch.entries = older.concat(this.#tail, newer);
    }
    this.stretch.value = { ...stretch, hasLater };
  }

  /** Gives nothing if the same page is on its way already, cannot be read, or may hold what has been erased since. */
  async #load(query: string): Promise<Page<Entry> | undefined> {
    const loading = this.#loading;
    if (loading.has(query)) return;
    loading.add(query);
    try {
      const page = await api.get<Page<Entry>>(`${this.#path}?${query}`);
      this.error.value = "";
      return loading === this.#loading ? page : undefined;
    } catch (error) {
      this.error.value = asApiError(error).message;
    } finally {
      loading.delete(query);
    }
  }
}

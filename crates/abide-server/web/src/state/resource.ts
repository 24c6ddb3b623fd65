import { batch, effect, signal, untracked, type ReadonlySignal } from "@preact/signals";
import { useEffect, useMemo } from "preact/hooks";
import { api, asApiError, fetchPages, type ApiError, type Page } from "../api/client";
import { isVisible } from "./browser";

/** Moves whenever this page has changed something, so that what it shows is read again at once. */
export const changes = signal(0);

/** Browsers allow six connections to a host. Only the open conversation holds one; everything else is polled. */
export const POLL_MS = 2000;
const HIDDEN_POLL_MS = 20_000;

/** When to read a resource again. */
export interface Freshness {
  cue?: ReadonlySignal<unknown>;
  everyMs?: number;
}

/** Something read from the server. It keeps its last value while a read fails. */
export class Resource<T> {
  readonly value = signal<T | undefined>(undefined);
  readonly error = signal<ApiError | undefined>(undefined);
  #read: () => Promise<T>;
  #reading = false;
  #outdated = false;
  #json = "";

  constructor(read: () => Promise<T>) {
    this.#read = read;
  }

  /** Reads again. Calls that come during a read lead to one more read after it. */
  async refresh() {
    this.#outdated = true;
    if (this.#reading) return;
    this.#reading = true;
    while (this.#outdated) {
      this.#outdated = false;
      try {
        this.#accept(await untracked(this.#read));
      } catch (error) {
        this.error.value = asApiError(error);
      }
    }
    this.#reading = false;
  }

  #accept(value: T) {
    const json = JSON.stringify(value);
    batch(() => {
      if (json !== this.#json) this.value.value = value;
      this.error.value = undefined;
    });
    this.#json = json;
  }

  /** Keeps it current until the returned function is called. */
  follow({ cue, everyMs }: Freshness): () => void {
    return effect(() => {
      void [cue?.value, changes.value];
      void this.refresh();
      if (!everyMs) return;
      const timer = setInterval(() => void this.refresh(), isVisible.value ? everyMs : HIDDEN_POLL_MS);
      return () => clearInterval(timer);
    });
  }
}

/** A list that is read a page at a time, newest page first. */
export class PagedResource<T> extends Resource<{ pages: T[][]; more: boolean }> {
  #wanted: { pages: number };

  constructor(path: string) {
    const wanted = { pages: 1 };
    super(() => fetchPages<T>(path, wanted.pages));
    this.#wanted = wanted;
  }

  readonly readMore = () => {
    this.#wanted.pages = (this.value.peek()?.pages.length ?? 0) + 1;
    return this.refresh();
  };
}

export const listResource = <T>(path: string) => new Resource(async () => (await api.get<Page<T>>(path)).items);

/** Makes a resource for each `path`, and keeps it current while the component is shown. */
export function useFollowed<R extends Resource<unknown>>(
  path: string,
  make: (path: string) => R,
  freshness: Freshness,
) {
  const resource = useMemo(() => make(path), [path]);
  useEffect(() => resource.follow(freshness), [resource, freshness.cue, freshness.everyMs]);
  return resource;
}

export const useResource = <T>(path: string, freshness: Freshness = {}) =>
  useFollowed(path, () => new Resource(() => api.get<T>(path)), freshness);

export const useList = <T>(path: string, freshness: Freshness = {}) => useFollowed(path, listResource<T>, freshness);

export const usePages = <T>(path: string, freshness: Freshness) =>
  useFollowed(path, () => new PagedResource<T>(path), freshness);

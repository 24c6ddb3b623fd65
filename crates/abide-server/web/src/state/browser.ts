// The browser's own state, as signals.

import { effect, signal, type ReadonlySignal } from "@preact/signals";

function matches(query: string): ReadonlySignal<boolean> {
  const media = matchMedia(query);
  const state = signal(media.matches);
  media.addEventListener("change", () => (state.value = media.matches));
  return state;
}

/** Whether the chat and the inspector fit side by side. Keep in step with the style sheets. */
export const isWide = matches("(min-width: 1100px)");
export const isTouch = matches("(hover: none) and (pointer: coarse)");

export const isVisible = signal(!document.hidden);
document.addEventListener("visibilitychange", () => (isVisible.value = !document.hidden));

/** A storage as JSON. A browser may refuse it, and the page then works without. */
const asJson = (storage: () => Storage) => ({
  get<T>(key: string): T | undefined {
    try {
      return JSON.parse(storage().getItem(`abide.${key}`) ?? "");
    } catch {
      return undefined;
    }
  },
  set(key: string, value: unknown) {
    try {
      if (value === undefined) storage().removeItem(`abide.${key}`);
      else storage().setItem(`abide.${key}`, JSON.stringify(value));
    } catch (error) {
      console.warn(`Could not store ${key}`, error);
    }
  },
});

export const storedInTab = asJson(() => sessionStorage);

/** What all tabs share. */
export const stored = {
  ...asJson(() => localStorage),
  /** Calls `listener` when another tab changes a key. */
  watch(key: string, listener: () => void) {
    addEventListener("storage", (event) => event.key === `abide.${key}` && listener());
  },
  /** Calls `listener` with each key that another tab removes. */
  watchRemovals(listener: (key: string) => void) {
    addEventListener("storage", ({ key, newValue }) => {
      if (key?.startsWith("abide.") && newValue === null) listener(key.slice("abide.".length));
    });
  },
  /** The values of all keys that start with `prefix`. */
  under<T>(prefix: string): T[] {
    try {
      const keys = Object.keys(localStorage).filter((key) => key.startsWith(`abide.${prefix}`));
      return keys.flatMap((key) => stored.get<T>(key.slice("abide.".length)) ?? []);
    } catch {
      return [];
    }
  },
};

/** A choice that lasts across visits. */
export function preference<T>(key: string, initial: T) {
  const state = signal(stored.get<T>(key) ?? initial);
  effect(() => stored.set(key, state.value));
  return state;
}

export const theme = preference<"system" | "light" | "dark">("theme", "system");
effect(() => void (document.documentElement.dataset.theme = theme.value));

/** `randomUUID` is missing over plain HTTP, as when a phone reaches a laptop. */
export const randomId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");

import { signal } from "@preact/signals";
import { asApiError } from "../api/client";
import { changes } from "./resource";

const TOAST_MS = { note: 2500, error: 8000 };

export interface Toast {
  text: string;
  tone: keyof typeof TOAST_MS;
}

export const toasts = signal<Toast[]>([]);

export function toast(text: string, tone: Toast["tone"] = "note") {
  const shown = { text, tone };
  toasts.value = [...toasts.value.filter((other) => other.text !== text), shown];
  setTimeout(() => (toasts.value = toasts.value.filter((other) => other !== shown)), TOAST_MS[tone]);
}

/** Does something that a person asked for. Says why if it fails, and resolves to whether it worked. */
export async function act(action: () => Promise<unknown>): Promise<boolean> {
  try {
    await action();
    return true;
  } catch (error) {
    toast(asApiError(error).message, "error");
    return false;
  } finally {
    changes.value++;
  }
}

export async function copy(text: string) {
  try {
    await navigator.clipboard.writeText(text);
    toast("Copied");
  } catch {
    toast("The browser refused to copy. It allows that only over HTTPS or on localhost.", "error");
  }
}

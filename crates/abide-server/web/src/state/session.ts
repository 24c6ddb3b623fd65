import { batch, computed, signal } from "@preact/signals";
import { api, asApiError, backOff, signedOut, v1 } from "../api/client";
import { keepPass } from "../api/pass";
import type { Session, SignedIn } from "../api/types";
import { redirect } from "./route";

export const session = signal<Session | undefined>(undefined);

/** Why the last sign-in link did not work. */
export const linkProblem = signal("");

// These only hide controls that would be refused. The server decides.
export const isOperator = computed(() => session.value?.role === "operator");
export const canWrite = computed(() => isOperator.value || session.value?.role === "member");
export const canCreate = computed(() => session.value?.may_create === true);

/** A member can only read a conversation that is known not to be shared. */
export const mayActIn = (conversation?: { shared: boolean }) =>
  isOperator.value || (canWrite.value && conversation?.shared !== false);

function begin(read: Session) {
  batch(() => {
    session.value = read;
    signedOut.value = false;
  });
}

export const readSession = async () => begin(await api.get(v1`/session`));

export async function signIn(token: string) {
  const { pass, ...read } = await api.post<SignedIn>(v1`/session`, { token });
  keepPass(pass);
  begin(read);
}

export async function signOut() {
  await api.delete(v1`/session`);
  keepPass(undefined);
  signedOut.value = true;
}

/** The token in a sign-in link. */
export const tokenIn = (link: string) => new URLSearchParams(link.split("#")[1]).get("token");

let attempts = 0;

/** Signs in with the address's token, or else as before, and keeps trying until the server answers. */
export async function startSession() {
  const attempt = ++attempts;
  const token = tokenIn(location.href);
  // The token must not stay in the address bar or the history.
  if (token) redirect("#/");
  for (let failures = 0; ; failures++) {
    try {
      return await (token ? signIn(token) : readSession());
    } catch (caught) {
      // A sign-in link has overtaken this attempt.
      if (attempt !== attempts) return;
      const error = asApiError(caught);
      if (!error.isTransient) {
        if (token || error.status !== 401) linkProblem.value = error.message;
        signedOut.value = true;
        return;
      }
      await backOff(failures);
    }
  }
}

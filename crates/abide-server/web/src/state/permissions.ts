import { v1 } from "../api/client";
import type { Permissions } from "../api/types";
import { POLL_MS, useResource } from "./resource";

/** Polled, because neither a change to a source nor a newly installed tool makes an event in the conversation. */
export const usePermissions = (conversation: string) =>
  useResource<Permissions>(v1`/conversations/${conversation}/permissions`, { everyMs: POLL_MS });

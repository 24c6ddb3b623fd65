// Which tab of the inspector is open. The address decides; where it is silent, a wide window shows the last one used.

import { computed, effect } from "@preact/signals";
import { isWide, preference } from "./browser";
import { go, linkInto, route, TABS, type Tab } from "./route";

const lastTab = preference<Tab>("tab", "tasks");
const wanted = preference("panel", true);
export const isPanelWide = preference("wide-panel", false);

const routedTab = computed(() => (route.value[0] === "c" ? TABS.find((tab) => tab === route.value[2]) : undefined));
export const panelTab = computed(() => routedTab.value ?? (isWide.value && wanted.value ? lastTab.value : undefined));
export const isPanelOpen = computed(() => panelTab.value !== undefined);

effect(() => {
  if (routedTab.value && routedTab.value !== "settings") lastTab.value = routedTab.value;
});

export function togglePanel() {
  const [page, conversation] = route.value;
  if (page !== "c" || !conversation) return;
  const opens = !isPanelOpen.value;
  if (isWide.value) wanted.value = opens;
  go(opens ? linkInto(conversation, lastTab.value) : linkInto(conversation));
}

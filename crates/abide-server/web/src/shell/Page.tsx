import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import { useOverview } from "../state/overview";
import { Button, classes } from "../ui/controls";
import { Banners } from "./Banners";
import { overlay } from "./shortcuts";

interface Props {
  title: string;
  /** What the page is for. A page that has this gets a large heading. */
  lead?: ComponentChildren;
  actions?: ComponentChildren;
  children: ComponentChildren;
}

export function Page({ title, lead, actions, children }: Props) {
  useTitle(title);
  return (
    <main class="page">
      <header class="bar narrow-only">
        <SidebarButton />
        <span class="bar-title">Abide</span>
      </header>
      <Banners />
      <div class="page-scroller">
        {lead ? (
          <div class="page-content">
            <header class="page-heading">
              <div>
                <h1>{title}</h1>
                <p>{lead}</p>
              </div>
              {actions}
            </header>
            {children}
          </div>
        ) : (
          children
        )}
      </div>
    </main>
  );
}

export function SidebarButton() {
  const needs = useOverview().needs.value;
  return (
    <Button
      icon="menu"
      class={classes("sidebar-button", needs > 0 && "dotted")}
      label="Menu"
      onClick={() => (overlay.value = "sidebar")}
    />
  );
}

/** Names the browser's tab, with a count of what needs a person. */
export function useTitle(title: string | undefined) {
  const needs = useOverview().needs.value;
  useEffect(() => {
    document.title = `${needs > 0 ? `(${needs}) ` : ""}${title ? `${title} · ` : ""}Abide`;
  }, [title, needs]);
}

import { useEffect } from "preact/hooks";
import { act } from "../state/actions";
import { theme } from "../state/browser";
import { useOverview } from "../state/overview";
import { linkTo, route } from "../state/route";
import { session, signOut } from "../state/session";
import { Button, classes } from "../ui/controls";
import { Avatar } from "../ui/display";
import { words } from "../ui/format";
import { Icon, Logo } from "../ui/Icon";
import { ConversationFilter, ConversationList } from "./ConversationList";
import { pages } from "./pages";
import { MODIFIER, overlay } from "./shortcuts";

const THEMES = {
  system: { icon: "system", next: "light" },
  light: { icon: "sun", next: "dark" },
  dark: { icon: "moon", next: "system" },
} as const;

export function Sidebar() {
  const { name, role, version } = session.value!;
  const isOpen = overlay.value === "sidebar";
  const close = () => void (overlay.peek() === "sidebar" && (overlay.value = undefined));
  useEffect(close, [route.value]);
  return (
    <>
      {isOpen && <button class="scrim" aria-label="Close the menu" onClick={close} />}
      <nav
        class={classes("sidebar", isOpen && "open")}
        aria-label="Main"
        onClick={({ target }) => (target as Element).closest("a") && close()}
      >
        <header>
          <a class="brand" href={linkTo()} title={`Abide ${version}`}>
            <Logo />
            Abide
          </a>
          <Button look="quiet" class="go-to" label="Go to" onClick={() => (overlay.value = "switcher")}>
            <kbd>{MODIFIER} K</kbd>
          </Button>
        </header>
        <div class="sidebar-pages">
          {pages.value.map(({ page, icon, name: label }) => (
            <a key={page} class="item" href={linkTo(page)} aria-current={route.value[0] === page ? "page" : undefined}>
              <Icon name={icon} />
              <span class="truncate">{label}</span>
              <Alert page={page} />
            </a>
          ))}
        </div>
        <ConversationFilter />
        <ConversationList />
        <footer>
          <Avatar name={name} />
          <span class="who truncate">
            <bdi>{name}</bdi>
            {name !== role && <span class="meta">{words(role)}</span>}
          </span>
          <Button
            icon={THEMES[theme.value].icon}
            label={`Theme: ${theme.value}`}
            onClick={() => (theme.value = THEMES[theme.value].next)}
          />
          <Button icon="keyboard" label="Keyboard shortcuts" onClick={() => (overlay.value = "help")} />
          <Button icon="out" label="Sign out" onClick={() => act(signOut)} />
        </footer>
      </nav>
    </>
  );
}

function Alert({ page }: { page: string }) {
  const { needs, unhealthy, broken } = useOverview();
  if (page === "attention" && needs.value > 0) return <span class="count warn">{needs.value}</span>;
  if (page === "channels" && unhealthy.value.length > 0) return <span class="count bad">Unhealthy</span>;
  if (page === "extensions" && broken.value.length > 0) return <span class="count bad">Broken</span>;
  return null;
}

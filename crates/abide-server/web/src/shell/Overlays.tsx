import { useState } from "preact/hooks";
import { titleOf, useOverview } from "../state/overview";
import { go, linkInto, linkTo } from "../state/route";
import { isComposing } from "../ui/controls";
import { Section } from "../ui/display";
import { Icon, type IconName } from "../ui/Icon";
import { Dialog } from "../ui/overlays";
import { outline } from "./ConversationList";
import { pages } from "./pages";
import { overlay, SHORTCUTS } from "./shortcuts";

const MOST_MATCHES = 9;

const close = () => void (overlay.value = undefined);

export function Overlays() {
  if (overlay.value === "help") return <Help />;
  return overlay.value === "switcher" ? <Switcher /> : null;
}

function Help() {
  return (
    <Dialog title="Keyboard shortcuts" onClose={close}>
      {Object.entries(SHORTCUTS).map(([where, shortcuts]) => (
        <Section key={where} title={where}>
          <dl class="shortcuts">
            {shortcuts.map(([keys, meaning]) => (
              <div key={meaning}>
                <dt>{meaning}</dt>
                <dd>
                  {keys.map((key) => (
                    <kbd key={key}>{key}</kbd>
                  ))}
                </dd>
              </div>
            ))}
          </dl>
        </Section>
      ))}
    </Dialog>
  );
}

function Switcher() {
  const [query, setQuery] = useState("");
  const [chosen, choose] = useState(0);
  const wanted = query.trim();
  const places: { icon: IconName; name: string; link: string }[] = [
    ...outline(useOverview()).map(({ summary }) => ({
      icon: "chat" as const,
      name: titleOf(summary),
      link: linkInto(summary.id),
    })),
    ...pages.value.map(({ icon, name, page }) => ({ icon, name, link: linkTo(page) })),
  ];
  const matches = places.filter(({ name }) => name.toLowerCase().includes(wanted.toLowerCase())).slice(0, MOST_MATCHES);
  const isUnknown = matches.length === 0;
  if (wanted) matches.push({ icon: "search", name: `Search entries for “${wanted}”`, link: linkTo("search", wanted) });
  // Older conversations are not loaded, but can be opened by name or id.
  if (isUnknown)
    matches.push({ icon: "chat", name: `Open the conversation named “${wanted}”`, link: linkInto(wanted) });

  const open = (link: string) => {
    close();
    go(link);
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const step = { ArrowDown: 1, ArrowUp: matches.length - 1 }[event.key];
    if (isComposing(event) || (!step && event.key !== "Enter")) return;
    event.preventDefault();
    if (step) choose((chosen + step) % matches.length);
    else open((matches[chosen] ?? matches[0]!).link);
  };
  return (
    <Dialog title="Go to" class="switcher" onClose={close}>
      <input
        role="combobox"
        aria-label="Conversation or page"
        aria-expanded
        aria-controls="places"
        aria-activedescendant={`place-${chosen}`}
        placeholder="A conversation, a page, or words to search for"
        value={query}
        onKeyDown={onKeyDown}
        onInput={(event) => {
          setQuery(event.currentTarget.value);
          choose(0);
        }}
      />
      <div id="places" role="listbox" aria-label="Matches">
        {matches.map(({ icon, name, link }, index) => (
          <div
            key={link}
            id={`place-${index}`}
            class="item"
            role="option"
            aria-selected={index === chosen}
            onClick={() => open(link)}
          >
            <Icon name={icon} />
            <span class="truncate">{name}</span>
          </div>
        ))}
      </div>
    </Dialog>
  );
}

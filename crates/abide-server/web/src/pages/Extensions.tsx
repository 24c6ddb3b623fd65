import { placeOf } from "../shell/Banners";
import { Page } from "../shell/Page";
import { useOverview } from "../state/overview";
import { Badge, Callout, Empty, Loaded } from "../ui/display";
import { Icon } from "../ui/Icon";
import { PlainText } from "../ui/values";

export function ExtensionsPage() {
  const lead = (
    <>
      Saving a script replaces it while the agent runs. Start one with <code>abide extension new NAME</code>.
    </>
  );
  return (
    <Page title="Extensions" lead={lead}>
      <Loaded from={useOverview().extensions}>
        {(extensions) =>
          extensions.length === 0 ? (
            <div class="card">
              <Empty icon="plug" title="No extensions yet">
                A script in the home’s <code>extensions</code> folder gives the agent new tools.
              </Empty>
            </div>
          ) : (
            <ul class="card">
              {extensions
                .toSorted((a, b) => Number(b.script) - Number(a.script))
                .map(({ name, script, tools, error, stale }) => (
                  <li key={name} class="record">
                    <Icon name="plug" />
                    <div class="record-text">
                      <h3>{name}</h3>
                      <p class="hint chips">
                        {tools.length === 0 ? "No tools" : tools.map((tool) => <code key={tool}>{tool}</code>)}
                      </p>
                    </div>
                    {error ? (
                      <Badge tone={stale ? "warn" : "bad"}>{stale ? "Last good version runs" : "No tool runs"}</Badge>
                    ) : script ? (
                      <Badge tone="good">Running</Badge>
                    ) : (
                      <Badge>Built in</Badge>
                    )}
                    {error && (
                      <Callout tone="bad">
                        <strong class="mono">{placeOf(error)}</strong>
                        <PlainText text={error.message} />
                      </Callout>
                    )}
                  </li>
                ))}
            </ul>
          )
        }
      </Loaded>
    </Page>
  );
}

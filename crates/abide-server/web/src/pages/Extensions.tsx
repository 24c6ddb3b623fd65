import type { ExtensionSummary } from "../api/types";
import { placeOf } from "../shell/Banners";
import { Page } from "../shell/Page";
import { useOverview } from "../state/overview";
import { Badge, Callout, Empty, Loaded, Section } from "../ui/display";
import { Icon } from "../ui/Icon";
import { PlainText } from "../ui/values";

export function ExtensionsPage() {
  return (
    <Page title="Extensions" lead="What gives the agent its tools. Saving a script replaces it while the agent runs.">
      <Loaded from={useOverview().extensions}>
        {(extensions) => {
          const scripts = extensions.filter(({ script }) => script);
          const others = extensions.filter(({ script, tools }) => !script && tools.length > 0);
          const blocker = scripts.find(({ error, stale }) => error && !stale);
          return (
            <>
              {blocker && (
                <Callout tone="bad">
                  No tool can run, of any extension, until {blocker.name} is mended or deleted.
                </Callout>
              )}
              <Section title="Scripts">
                {scripts.length === 0 ? (
                  <div class="card">
                    <Empty icon="plug" title="No scripts yet">
                      Start one with <code>abide extension new NAME</code>
                    </Empty>
                  </div>
                ) : (
                  <ul class="card">
                    {scripts.map((script) => (
                      <Script key={script.name} script={script} isHeld={Boolean(blocker)} />
                    ))}
                  </ul>
                )}
              </Section>
              <Section title="Other tools">
                <ul class="card">
                  {others.map(({ name, tools }) => (
                    <li key={name} class="record toolset">
                      <h3>{name}</h3>
                      <Tools names={tools} />
                    </li>
                  ))}
                </ul>
              </Section>
            </>
          );
        }}
      </Loaded>
    </Page>
  );
}

const Tools = ({ names }: { names: string[] }) => (
  <p class="hint chips">{names.length === 0 ? "No tools" : names.map((name) => <code key={name}>{name}</code>)}</p>
);

function Script({ script: { name, tools, error }, isHeld }: { script: ExtensionSummary; isHeld: boolean }) {
  return (
    <li class="record">
      <Icon name="plug" />
      <div class="record-text">
        <h3>{name}</h3>
        <Tools names={tools} />
      </div>
      {isHeld ? (
        <Badge tone={error ? "bad" : "warn"}>No tool runs</Badge>
      ) : (
        <Badge tone={error ? "warn" : "good"}>{error ? "Last good version runs" : "Running"}</Badge>
      )}
      {error && (
        <Callout tone="bad">
          <strong class="mono">{placeOf(error)}</strong>
          <PlainText text={error.message} />
        </Callout>
      )}
    </li>
  );
}

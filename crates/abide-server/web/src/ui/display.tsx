import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";
import { serverNow } from "../api/client";
import type { Resource } from "../state/resource";
import { fullTime, roughly, time } from "./format";
import { Icon, Spinner, type IconName } from "./Icon";

export type Tone = "neutral" | "good" | "live" | "warn" | "bad";

export function Badge({
  tone = "neutral",
  icon,
  children,
}: {
  tone?: Tone;
  icon?: IconName;
  children: ComponentChildren;
}) {
  return (
    <span class={`badge ${tone}`}>
      {icon ? <Icon name={icon} /> : tone === "live" && <Spinner />}
      {children}
    </span>
  );
}

interface CalloutProps {
  tone: Tone;
  icon?: IconName;
  actions?: ComponentChildren;
  children: ComponentChildren;
}

export function Callout({ tone, icon = "alert", actions, children }: CalloutProps) {
  return (
    <div class={`callout ${tone}`}>
      <Icon name={icon} />
      <div class="callout-text">{children}</div>
      {actions && <div class="actions">{actions}</div>}
    </div>
  );
}

export function Empty({ icon, title, children }: { icon: IconName; title: string; children?: ComponentChildren }) {
  return (
    <div class="empty">
      <span class="empty-icon">
        <Icon name={icon} />
      </span>
      <h2>{title}</h2>
      {children && <p>{children}</p>}
    </div>
  );
}

export const Loading = () => (
  <div class="loading" role="status" aria-label="Loading">
    <Spinner />
  </div>
);

/** Shows a resource once it has been read, or why it cannot be. */
export function Loaded<T>({ from, children }: { from: Resource<T>; children: (value: T) => ComponentChildren }) {
  const [value, error] = [from.value.value, from.error.value];
  if (error && (value === undefined || !error.isTransient)) {
    return (
      <Empty icon="alert" title="This cannot be shown">
        {error.message}
      </Empty>
    );
  }
  return value === undefined ? <Loading /> : <>{children(value)}</>;
}

/** Names with their values. Those without a value are left out. */
export function Facts({ of }: { of: Record<string, ComponentChildren> }) {
  return (
    <dl class="facts">
      {Object.entries(of).map(
        ([name, value]) =>
          Boolean(value) && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

export const Figure = ({ name, value, note }: { name: string; value: string; note?: string }) => (
  <div>
    <dt>{name}</dt>
    <dd class="figure">{value}</dd>
    {note && <dd class="hint">{note}</dd>}
  </div>
);

export function Section({
  title,
  aside,
  children,
}: {
  title: string;
  aside?: ComponentChildren;
  children: ComponentChildren;
}) {
  return (
    <section class="section" aria-label={title}>
      <header>
        <h3>{title}</h3>
        {aside}
      </header>
      {children}
    </section>
  );
}

/** The present time. The component is drawn again every `everyMs`, unless that is false. */
export function useNow(everyMs: number | false): number {
  const [, tick] = useState(0);
  useEffect(() => {
    if (!everyMs) return;
    const timer = setInterval(() => tick(Date.now()), everyMs);
    return () => clearInterval(timer);
  }, [everyMs]);
  return serverNow();
}

export function Time({ at, children }: { at: number; children?: string }) {
  // A task may sleep until a time that no `Date` can hold.
  if (Number.isNaN(new Date(at).getTime())) return <>{children ?? "never"}</>;
  return (
    <time dateTime={new Date(at).toISOString()} title={fullTime(at)}>
      {children ?? time(at)}
    </time>
  );
}

export function Age({ at }: { at: number }) {
  const age = useNow(30_000) - at;
  return <Time at={at}>{age < 60_000 ? "now" : roughly(age)}</Time>;
}

export function Countdown({ to }: { to: number }) {
  const left = to - useNow(1000);
  return <Time at={to}>{left > 0 ? `in ${roughly(left)}` : "now"}</Time>;
}

export const Avatar = ({ name }: { name: string }) => (
  <span class="avatar" aria-hidden="true">
    {/[\p{L}\p{N}]/u.exec(name)?.[0].toUpperCase() ?? "?"}
  </span>
);

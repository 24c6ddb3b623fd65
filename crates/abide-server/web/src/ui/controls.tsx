import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { copy } from "../state/actions";
import { Icon, type IconName } from "./Icon";
import { useSteady } from "./steady";

interface ButtonProps {
  /** While a promise that this returns is pending, further clicks are ignored. */
  onClick?: () => unknown;
  icon?: IconName;
  look?: "primary" | "quiet" | "danger";
  type?: "submit";
  disabled?: boolean;
  pressed?: boolean;
  /** Whether a click grants a right. */
  grants?: boolean;
  /** The name of a button that shows only an icon. */
  label?: string;
  title?: string;
  /** The id of the text that says what it does. */
  describedBy?: string;
  class?: string;
  children?: ComponentChildren;
}

export function Button({ onClick, icon, look, type, disabled, pressed, label, title, children, ...rest }: ButtonProps) {
  const [working, setWorking] = useState(false);
  const { ref, isUnsteady, takes } = useSteady(rest.grants);
  const click = async (event: MouseEvent) => {
    // The second half of a double click may land on a button that has just taken the place of the one that was meant.
    const work = working || event.detail > 1 || !takes(event) ? undefined : onClick?.();
    if (!(work instanceof Promise)) return;
    setWorking(true);
    await work.finally(() => setWorking(false));
  };
  return (
    <button
      ref={ref}
      aria-disabled={isUnsteady || undefined}
      class={classes("button", look ?? (label && "quiet"), label && "icon-only", rest.class)}
      type={type ?? "button"}
      disabled={disabled}
      aria-busy={working || undefined}
      aria-pressed={pressed}
      aria-label={label}
      aria-describedby={rest.describedBy}
      title={title ?? label}
      onClick={click}
    >
      {icon && <Icon name={icon} />}
      {children}
    </button>
  );
}

export function IconLink({ href, icon, label }: { href: string; icon: IconName; label: string }) {
  return (
    <a class="button quiet icon-only" href={href} aria-label={label} title={label}>
      <Icon name={icon} />
    </a>
  );
}

export const CopyButton = ({ text, label = "Copy" }: { text: string; label?: string }) => (
  <Button icon="copy" label={label} onClick={() => copy(text)} />
);

export function Switch(props: {
  label: string;
  on: boolean;
  disabled?: boolean;
  /** Whether switching it on grants a right. */
  grants?: boolean;
  onChange: (on: boolean) => unknown;
}) {
  const { ref, isUnsteady, takes } = useSteady(props.grants && !props.on);
  return (
    <button
      ref={ref}
      aria-disabled={isUnsteady || undefined}
      class="switch"
      type="button"
      role="switch"
      aria-label={props.label}
      aria-checked={props.on}
      disabled={props.disabled}
      onClick={(event) => takes(event) && props.onChange(!props.on)}
    />
  );
}

/** A choice of one among a few, each with its name. */
export function Segments<T>(props: {
  label: string;
  choices: [T, string][];
  chosen: T;
  onChange: (choice: T) => void;
}) {
  return (
    <div class="segments" role="group" aria-label={props.label}>
      {props.choices.map(([choice, name]) => (
        <button key={name} type="button" aria-pressed={choice === props.chosen} onClick={() => props.onChange(choice)}>
          {name}
        </button>
      ))}
    </div>
  );
}

export function Field({ label, hint, children }: { label: string; hint?: string; children: ComponentChildren }) {
  return (
    <div class="field">
      <label>
        <span class="field-label">{label}</span>
        {children}
      </label>
      {hint && <p class="hint">{hint}</p>}
    </div>
  );
}

/** The text of a form's field by its name, trimmed. */
export type FormValues = (name: string) => string;

/** A form that runs `onSubmit` once at a time. */
export function Form(props: {
  onSubmit: (value: FormValues, data: FormData) => Promise<unknown>;
  children: ComponentChildren;
}) {
  const [working, setWorking] = useState(false);
  const submit = async (event: SubmitEvent) => {
    event.preventDefault();
    if (working) return;
    const data = new FormData(event.currentTarget as HTMLFormElement);
    setWorking(true);
    await props.onSubmit((name) => String(data.get(name) ?? "").trim(), data).finally(() => setWorking(false));
  };
  return (
    <form class="form" aria-busy={working} onSubmit={submit}>
      {props.children}
    </form>
  );
}

export const classes = (...names: (string | false | null | undefined)[]) => names.filter(Boolean).join(" ");

/** Safari ends a composition before it sends the Enter that confirmed it, and marks that key only by its code. */
export const isComposing = (event: KeyboardEvent) => event.isComposing || event.keyCode === 229;

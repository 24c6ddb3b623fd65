import type { ComponentChildren } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { toasts } from "../state/actions";
import { Button, classes, Form, type FormValues } from "./controls";
import { Icon, type IconName } from "./Icon";

interface DialogProps {
  title: string;
  onClose: () => void;
  class?: string;
  /** Whether it shows something that cannot be shown again. */
  isPrecious?: boolean;
  children: ComponentChildren;
}

/** A modal that is open for as long as it is rendered. The browser traps and restores the focus. */
export function Dialog({ title, onClose, children, ...rest }: DialogProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const element = dialog.current!;
    element.showModal();
    (element.querySelector<HTMLElement>("input, textarea, select") ?? element).focus();
    return () => element.close();
  }, []);
  // `close` comes late, when this dialog may be gone and another open. `cancel` comes at once, but not always.
  const dismiss = (event: Event) => event.target === dialog.current && onClose();
  // A stray click beside it must lose nothing.
  const isWrittenIn = useRef(false);
  return (
    <dialog
      ref={dialog}
      class={classes("dialog", rest.class)}
      aria-label={title}
      tabIndex={-1}
      onCancel={dismiss}
      onClose={dismiss}
      onInput={(event) => (isWrittenIn.current ||= Boolean((event.target as Element).closest("form")))}
      onMouseDown={(event) => !rest.isPrecious && !isWrittenIn.current && dismiss(event)}
    >
      <div class="dialog-body">
        <header>
          <h2>{title}</h2>
          <Button icon="close" label="Close" onClick={onClose} />
        </header>
        {children}
      </div>
    </dialog>
  );
}

interface FormDialogProps extends DialogProps {
  action: string;
  danger?: boolean;
  /** Resolves to whether it worked. If not, the dialog stays open with what was typed. */
  onSubmit: (value: FormValues, data: FormData) => Promise<boolean>;
}

export function FormDialog({ title, action, danger, onSubmit, onClose, children }: FormDialogProps) {
  return (
    <Dialog title={title} onClose={onClose}>
      <Form onSubmit={async (value, data) => (await onSubmit(value, data)) && onClose()}>
        {children}
        <div class="actions end">
          <Button onClick={onClose}>Cancel</Button>
          <Button type="submit" look={danger ? "danger" : "primary"}>
            {action}
          </Button>
        </div>
      </Form>
    </Dialog>
  );
}

export interface MenuItem {
  icon: IconName;
  label: string;
  run: () => unknown;
}

export function Menu({ label, items }: { label: string; items: (MenuItem | false)[] }) {
  const id = useId();
  const button = useRef<HTMLButtonElement>(null);
  const menu = useRef<HTMLDivElement>(null);

  const place = () => {
    const { bottom, right } = button.current!.getBoundingClientRect();
    Object.assign(menu.current!.style, { top: `${bottom + 6}px`, right: `${innerWidth - right}px` });
  };
  const move = (event: KeyboardEvent) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const buttons = [...menu.current!.querySelectorAll("button")];
    buttons.at((buttons.indexOf(event.target as HTMLButtonElement) + step) % buttons.length)?.focus();
  };

  return (
    <>
      <button
        ref={button}
        class="button quiet icon-only"
        aria-label={label}
        title={label}
        aria-haspopup="menu"
        popovertarget={id}
        onClick={place}
      >
        <Icon name="more" />
      </button>
      <div ref={menu} id={id} class="menu" role="menu" popover="auto" onKeyDown={move}>
        {items
          .filter((item) => item !== false)
          .map((item, index) => (
            <button
              key={item.label}
              role="menuitem"
              autofocus={index === 0}
              onClick={() => {
                menu.current!.hidePopover();
                item.run();
              }}
            >
              <Icon name={item.icon} />
              {item.label}
            </button>
          ))}
      </div>
    </>
  );
}

export function Toasts() {
  const region = useRef<HTMLDivElement>(null);
  const shown = toasts.value;
  // Showing it afresh puts it above any dialog that has opened since.
  useLayoutEffect(() => {
    region.current!.togglePopover(false);
    region.current!.togglePopover(true);
  }, [shown]);
  return (
    <div ref={region} class="toasts" popover="manual" aria-live="polite">
      {shown.map(({ text, tone }) => (
        <div key={text} class={`toast ${tone}`} role={tone === "error" ? "alert" : undefined}>
          <Icon name={tone === "error" ? "alert" : "check"} />
          {text}
        </div>
      ))}
    </div>
  );
}

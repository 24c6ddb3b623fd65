import type { Signal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { MODIFIER } from "../shell/shortcuts";
import { toast } from "../state/actions";
import { bytesOf, forget, IMAGE_TYPES, keep, type Attachment } from "../state/attachments";
import { isTouch } from "../state/browser";
import { isEmpty, type Draft } from "../state/drafts";
import type { WhenBusy } from "../state/unsent";
import { Button, isComposing } from "../ui/controls";
import { Picture } from "../ui/Picture";

interface Props {
  draft: Signal<Draft>;
  placeholder: string;
  /** It clears the draft once the message is safe. */
  onSend: (whenBusy: WhenBusy) => unknown;
  /** Given while a run is in progress, or a message is on its way. */
  onStop?: () => unknown;
  /** Controls for the row below the text. */
  children?: ComponentChildren;
}

export function Composer({ draft, placeholder, onSend, onStop, children }: Props) {
  const box = useRef<HTMLTextAreaElement>(null);
  const picker = useRef<HTMLInputElement>(null);
  const { text, images } = draft.value;
  const empty = isEmpty(draft.value);

  useLayoutEffect(() => {
    box.current!.style.height = "0";
    box.current!.style.height = `${box.current!.scrollHeight}px`;
  }, [text]);

  // On a phone, focus would raise the keyboard over what one came to read. Someone who steps through the
  // conversations by keyboard, or is filtering them, keeps their place.
  useEffect(() => {
    if (!isTouch.peek() && !document.querySelector(".sidebar-list :focus-visible, .sidebar-filter input:focus"))
      box.current!.focus();
  }, [draft]);

  const send = (whenBusy: WhenBusy) => {
    box.current!.focus();
    return isEmpty(draft.value) ? undefined : onSend(whenBusy);
  };

  const onKeyDown = (event: KeyboardEvent) => {
    if (event.key !== "Enter" || event.shiftKey || event.altKey || isComposing(event)) return;
    const steers = event.metaKey || event.ctrlKey;
    if (isTouch.value && !steers) return;
    event.preventDefault();
    send(steers ? "steer" : "follow_up");
  };

  const attach = async (files: File[]) => {
    for (const file of files) {
      if (!IMAGE_TYPES.includes(file.type)) {
        toast(`${file.name} cannot be attached. Choose a PNG, JPEG, GIF or WebP image.`, "error");
        continue;
      }
      const image = await keep(file);
      draft.value = { ...draft.value, images: [...draft.value.images, image] };
    }
  };

  const receive = (event: Event, data: DataTransfer | null) => {
    // A copied table or paragraph comes with a picture of itself, but it is the text that is meant.
    if (!data?.files.length || data.types.includes("text/plain")) return;
    event.preventDefault();
    void attach([...data.files]);
  };

  const detach = (image: Attachment) => {
    draft.value = { ...draft.value, images: draft.value.images.filter((other) => other !== image) };
    forget(image);
  };

  return (
    <div
      class="composer"
      onDragOver={(event) => event.dataTransfer?.types.includes("Files") && event.preventDefault()}
      onDrop={(event) => receive(event, event.dataTransfer)}
    >
      {images.length > 0 && (
        <ul class="attachments" aria-label="Attachments">
          {images.map((image) => (
            <li key={image.id}>
              <Picture id={image.id} read={() => bytesOf(image)} alt={image.name} title={image.name} />
              <Button icon="close" label={`Remove ${image.name}`} onClick={() => detach(image)} />
            </li>
          ))}
        </ul>
      )}
      <textarea
        ref={box}
        id="composer"
        aria-label="Message"
        dir="auto"
        rows={1}
        placeholder={placeholder}
        value={text}
        onInput={(event) => (draft.value = { ...draft.value, text: event.currentTarget.value })}
        onKeyDown={onKeyDown}
        onPaste={(event) => receive(event, event.clipboardData)}
      />
      <div class="composer-bar">
        <input
          ref={picker}
          type="file"
          accept={IMAGE_TYPES.join()}
          multiple
          hidden
          onChange={({ currentTarget: input }) => {
            void attach([...input.files!]);
            input.value = "";
          }}
        />
        <Button icon="image" label="Attach images" onClick={() => picker.current!.click()} />
        {children}
        <span class="spacer" />
        {onStop && <Button icon="stop" class="round stop" label="Stop" onClick={onStop} />}
        {onStop && !empty ? (
          <>
            <Button icon="steer" title={`Join the run in progress (${MODIFIER}+Enter)`} onClick={() => send("steer")}>
              Steer
            </Button>
            <Button look="primary" title="Send after the answer (Enter)" onClick={() => send("follow_up")}>
              Queue
            </Button>
          </>
        ) : (
          !onStop && (
            <Button
              icon="up"
              look="primary"
              class="round"
              label="Send"
              disabled={empty}
              onClick={() => send("follow_up")}
            />
          )
        )}
      </div>
    </div>
  );
}

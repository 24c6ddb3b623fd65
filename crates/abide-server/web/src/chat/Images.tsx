import { useState } from "preact/hooks";
import { respond, v1 } from "../api/client";
import type { ImageRef } from "../api/types";
import { useConversation } from "../state/conversation";
import { Dialog } from "../ui/overlays";
import { Picture } from "../ui/Picture";

/** An `img` could not send the pass. */
const reader = (path: string) => async () => (await respond(path, { cache: "default" })).blob();

/** Naming the `entry` that holds them spares the server a search. */
export function Images({ images, entry }: { images: ImageRef[]; entry?: string }) {
  const { id } = useConversation();
  const [enlarged, enlarge] = useState<string>();
  if (images.length === 0) return null;
  const sources = images.map(({ blob }) => v1`/conversations/${id}/blobs/${blob}` + (entry ? `?entry=${entry}` : ""));
  return (
    <div class="images">
      {sources.map((source, index) => (
        <button key={index} title="Enlarge" onClick={() => enlarge(source)}>
          <Picture id={source} read={reader(source)} alt={`Attachment ${index + 1}`} />
        </button>
      ))}
      {enlarged && (
        <Dialog title="Image" class="lightbox" onClose={() => enlarge(undefined)}>
          <Picture id={enlarged} read={reader(enlarged)} alt="The attachment, enlarged" />
        </Dialog>
      )}
    </div>
  );
}

import { respond } from "./client";

/** The server sends a comment well within this time, so a longer silence means that the link is dead. */
const SILENCE_MS = 45_000;

/**
 * Reads server-sent events until the stream ends. `EventSource` would hide why a stream was refused, and cannot tell
 * a quiet stream from a dead one.
 */
export async function readEvents(path: string, stop: AbortSignal, handle: (name: string, data: string) => void) {
  const link = new AbortController();
  const expectBytes = () => setTimeout(() => link.abort(), SILENCE_MS);
  let watchdog = expectBytes();
  try {
    const response = await respond(path, { signal: AbortSignal.any([stop, link.signal]) });
    const reader = response.body!.pipeThrough(new TextDecoderStream()).getReader();
    let unfinished = "";
    let name = "";
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      clearTimeout(watchdog);
      watchdog = expectBytes();
      const lines = chunk.value.split("\n");
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop()!;
      // An event's data is JSON, which the server writes on one line after the name.
      for (const line of lines) {
        if (line.startsWith("event:")) name = line.slice("event:".length).trim();
        else if (line.startsWith("data:")) handle(name, line.slice("data:".length));
      }
    }
  } finally {
    clearTimeout(watchdog);
    link.abort();
  }
}

// What comes from a channel's chats.

const NAMES = new Map([
  ["imessage", "iMessage"],
  ["slack", "Slack"],
]);

export const channelName = (channel: string) => NAMES.get(channel) ?? channel;

/** The line with the time and the sender that a channel puts before a message. No sender can write a bracket in it. */
const HEADING = /^\[[^\],]*, from ([^\]]*)\]\s?/;

/** Who wrote an input, and what they said. Of all authors, only a chat's senders have a colon in their name. */
export function speech(author: string | null | undefined, text: string) {
  const heading = author?.includes(":") ? HEADING.exec(text) : null;
  if (!heading) return { who: author ?? undefined, said: text };
  const rest = text.slice(heading[0].length);
  // Beside the channel's own notes, the marks are what tells the sender's lines apart.
  const isAllQuoted = rest.split("\n").every((line) => line.startsWith(">"));
  return { who: heading[1], said: isAllQuoted ? rest.replace(/^> ?/gm, "") : rest };
}

// An ordinary page on the AI SDK's `useChat`. It shows its messages as lines, and leaves its controls to the test.

import { useChat } from "@ai-sdk/react";
import { DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses } from "ai";
import { createElement } from "react";
import { createRoot } from "react-dom/client";

const { api, token, id } = Object.fromEntries(new URLSearchParams(location.search));
const headers = { authorization: `Bearer ${token}` };
const transport = new DefaultChatTransport({ api, headers });

function describe(part) {
  if (part.type === "text") return [part.text];
  if (part.type === "reasoning") return [`(${part.text})`];
  if (part.type === "file") return [`[${part.mediaType}]`];
  return part.toolCallId ? [`[${part.type} ${part.state}]`] : [];
}

function Chat({ messages }) {
  const sendAutomaticallyWhen = lastAssistantMessageIsCompleteWithApprovalResponses;
  const chat = useChat({ id, transport, messages, resume: true, sendAutomaticallyWhen });
  window.chat = chat;
  const lines = chat.messages.map(({ role, parts }) => `${role}: ${parts.flatMap(describe).join(" ")}`);
  return createElement("pre", null, [...lines, chat.status].join("\n"));
}

const { messages } = await (await fetch(`${api}/${id}`, { headers })).json();
createRoot(document.body.appendChild(document.createElement("main"))).render(createElement(Chat, { messages }));

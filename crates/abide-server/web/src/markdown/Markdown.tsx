// Markdown as elements. Nothing here parses HTML from the text: tags stay text, and no image is ever fetched.

import type { MarkedToken, Token, Tokens } from "marked";
import { h, type ComponentChild, type VNode } from "preact";
import { useMemo } from "preact/hooks";
import { CopyButton } from "../ui/controls";
import { Icon } from "../ui/Icon";
import { breakable } from "../ui/values";
import { GrowingText, lex } from "./lexer";

const PROTOCOLS = ["http:", "https:", "mailto:"];
const MOST_DEPTH = 24;

export function Markdown({ text }: { text: string }) {
  return <div class="markdown">{useMemo(() => elements(lex(text), 0), [text])}</div>;
}

/** Preact skips an element that it has drawn before, so a settled block costs nothing. */
const drawn = new WeakMap<Token, VNode>();

export function StreamingMarkdown({ text }: { text: string }) {
  const growing = useMemo(() => new GrowingText(), []);
  const blocks = growing.blocks(text).map((token, index) => {
    if (!drawn.has(token)) drawn.set(token, <Block key={index} token={token} />);
    return drawn.get(token);
  });
  return <div class="markdown streaming">{blocks}</div>;
}

const Block = ({ token }: { token: Token }) => <>{element(token as MarkedToken, 0)}</>;

const elements = (tokens: Token[], depth: number) => tokens.map((token) => element(token as MarkedToken, depth));

function element(token: MarkedToken, depth: number): ComponentChild {
  if (depth > MOST_DEPTH) return breakable(token.raw);
  const inner = (tokens: Token[]) => elements(tokens, depth + 1);
  switch (token.type) {
    case "space":
      return null;
    case "def":
      return <p class="plain">{breakable(token.raw.trimEnd())}</p>;
    case "paragraph":
      return <p dir="auto">{inner(token.tokens)}</p>;
    case "heading":
      // The page's own headings come first in its outline.
      return h(`h${Math.min(token.depth + 2, 6)}`, { dir: "auto" }, inner(token.tokens));
    case "blockquote":
    case "strong":
    case "em":
    case "del":
      return h(token.type, null, inner(token.tokens));
    case "hr":
    case "br":
      return h(token.type, null);
    case "list":
      return list(token, inner);
    case "checkbox":
      return <input type="checkbox" checked={token.checked} disabled aria-label={token.checked ? "Done" : "To do"} />;
    case "table":
      return table(token, inner);
    case "code":
      return codeBlock(token);
    case "codespan":
      return <code>{breakable(token.text)}</code>;
    case "link":
      return link(token.href, inner(token.tokens));
    case "image":
      return link(token.href, [<Icon key="icon" name="image" />, token.text || token.href]);
    case "escape":
      return token.text;
    case "text":
      return token.tokens ? inner(token.tokens) : breakable(decoded(token.raw));
    case "html":
      return token.block ? <p class="plain">{breakable(token.raw.trimEnd())}</p> : breakable(token.raw);
    default:
      return token.raw;
  }
}

function link(href: string, label: ComponentChild) {
  const url = URL.canParse(decoded(href)) ? new URL(decoded(href)) : undefined;
  if (!url || !PROTOCOLS.includes(url.protocol)) return label;
  return (
    <a href={url.href} title={url.href} target="_blank" rel="noopener noreferrer">
      {label}
    </a>
  );
}

function list({ ordered, items }: Tokens.List, inner: (tokens: Token[]) => ComponentChild) {
  const numbers = items.map(({ raw }) => Number.parseInt(raw));
  // The same number throughout asks for counting.
  const counts = !ordered || new Set(numbers).size === 1;
  const drawnItems = items.map(({ task, tokens }, index) =>
    h("li", { class: task ? "task" : undefined, value: counts ? undefined : numbers[index] }, inner(tokens)),
  );
  return ordered ? <ol start={numbers[0]}>{drawnItems}</ol> : <ul>{drawnItems}</ul>;
}

function table({ header, rows }: Tokens.Table, inner: (tokens: Token[]) => ComponentChild) {
  const row = (tag: "th" | "td", cells: Tokens.TableCell[]) =>
    h("tr", null, ...cells.map((cell) => h(tag, { class: cell.align ?? undefined }, inner(cell.tokens))));
  return (
    <div class="markdown-table" tabIndex={0}>
      <table>
        <thead>{row("th", header)}</thead>
        <tbody>{rows.map((cells) => row("td", cells))}</tbody>
      </table>
    </div>
  );
}

function codeBlock({ text, lang }: Tokens.Code) {
  return (
    <figure class="markdown-code">
      <figcaption>
        <span class="truncate">{lang || "text"}</span>
        <CopyButton text={text} label="Copy code" />
      </figcaption>
      <pre tabIndex={0}>{text}</pre>
    </figure>
  );
}

/** Decodes character references such as `&amp;`. The parser is given the reference alone, which cannot hold a tag. */
const decoded = (text: string) =>
  text.replace(
    /&#?\w+;/g,
    (reference) => new DOMParser().parseFromString(`<p>${reference}`, "text/html").body.textContent,
  );

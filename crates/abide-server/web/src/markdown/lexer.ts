import { Lexer, Tokenizer, type Token } from "marked";

/** The last block may still grow, and what follows it may yet turn out to belong to the one before, as in a list. */
const OPEN_BLOCKS = 2;

/** Some texts take the lexer quadratic time, which beyond this length would stall the page. */
const MOST_CHARACTERS = 150_000;

/** Leaves as text the marks that prose and arithmetic use too, whose loss would change what was said. */
class CautiousTokenizer extends Tokenizer {
  /** As in "5~10 minutes and 3~4 euros". */
  override del(source: string, masked: string, before?: string) {
    return source.startsWith("~~") ? super.del(source, masked, before) : undefined;
  }

  /** As in "2*3*4" and "2**3 or 4**5". */
  override emStrong(source: string, masked: string, before = "") {
    const isProduct = /[\w)]/.test(before) && /^(\*[\w(]|\*\*\d)/.test(source);
    return isProduct ? undefined : super.emStrong(source, masked, before);
  }

  /** A footnote would pass for the definition of a link. */
  override def(source: string) {
    return /^ *\[\^/.test(source) ? undefined : super.def(source);
  }
}

/** Splits a text into blocks. One that is too long, or nested too deeply for the lexer, is a single plain block. */
export function lex(text: string): Token[] {
  const plain = [{ type: "html", block: true, raw: text, text }];
  try {
    return text.length > MOST_CHARACTERS
      ? plain
      : Lexer.lex(text, { gfm: true, breaks: true, tokenizer: new CautiousTokenizer() });
  } catch {
    return plain;
  }
}

/** Lexes a text that grows at its end. Only its last blocks are lexed again, and the others keep their identity. */
export class GrowingText {
  #text = "";
  #settled: Token[] = [];
  #open: Token[] = [];
  #openText = "";

  blocks(text: string): Token[] {
    if (!text.startsWith(this.#text)) [this.#text, this.#settled, this.#open, this.#openText] = ["", [], [], ""];
    if (text.length > this.#text.length) this.#append(text.slice(this.#text.length));
    this.#text = text;
    return this.#settled.concat(this.#open);
  }

  #append(more: string) {
    this.#openText = (this.#openText + more).replaceAll("\r\n", "\n");
    this.#open = lex(this.#openText);
    let solid = this.#open.filter(({ type }) => type !== "space").length;
    while (solid > OPEN_BLOCKS && this.#openText.startsWith(this.#open[0]!.raw)) {
      const block = this.#open.shift()!;
      this.#settled.push(block);
      this.#openText = this.#openText.slice(block.raw.length);
      if (block.type !== "space") solid--;
    }
  }
}

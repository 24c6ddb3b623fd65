// Not yet in TypeScript's library, nor in every browser.
const { rawJSON } = JSON as { rawJSON?: (text: string) => unknown };

/** An integer that a double would round, such as another service's id. It is written out with the digits it came with. */
class LongInteger extends Number {
  #digits: string;

  constructor(digits: string) {
    super(digits);
    this.#digits = digits;
  }

  toJSON() {
    return rawJSON!(this.#digits);
  }
}

function keepDigits(_key: string, value: unknown, context?: { source: string }) {
  const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
  return isRounded ? new LongInteger(context!.source) : value;
}

/** `JSON.parse` that keeps long integers whole. A reviver is slow, so only a text that may hold one gets it. */
export const parseJson = (text: string) =>
  JSON.parse(text, rawJSON && /(?<![\w.])\d{16}/.test(text) ? keepDigits : undefined);

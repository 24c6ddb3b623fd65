import type { Operation } from "./types";

/** The UTF-16 index that lies `count` code points after `from`. The server counts in code points. */
export function advance(text: string, from: number, count: number): number {
  let index = from;
  for (let left = count; left > 0 && index < text.length; left--) index += text.codePointAt(index)! > 0xffff ? 2 : 1;
  return index;
}

/** Applies operations to a copy. Parts that they do not touch keep their identity, and so are not drawn again. */
export function patched<T>(value: T, operations: Operation[]): T {
  return operations.reduce<unknown>(apply, value) as T;
}

function apply(root: unknown, operation: Operation): unknown {
  switch (operation.op) {
    case "set":
      return replace(root, operation.path, () => operation.value);
    case "remove":
      return replace(root, operation.path.slice(0, -1), (parent: object) =>
        Object.fromEntries(Object.entries(parent).filter(([key]) => key !== operation.path.at(-1))),
      );
    case "splice":
      return replace(root, operation.path, (items: unknown[]) =>
        items.slice(0, operation.at).concat(operation.insert, items.slice(operation.at + operation.remove)),
      );
    case "text":
      return replace(root, operation.path, (text: string) => {
        const start = advance(text, 0, operation.at);
        return text.slice(0, start) + operation.insert + text.slice(advance(text, start, operation.remove));
      });
  }
}

function replace<Part>(value: unknown, path: (string | number)[], change: (part: Part) => unknown): unknown {
  const [step, ...rest] = path;
  if (step === undefined) return change(value as Part);
  if (typeof step === "number") {
    const items = value as unknown[];
    return items.with(step, replace(items[step], rest, change));
  }
  const fields = value as Record<string, unknown>;
  return { ...fields, [step]: replace(fields[step], rest, change) };
}

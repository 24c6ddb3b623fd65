// The ledger's rows, arranged for a chart and its tables.

import type { UsageRow } from "../api/types";
import { count, dollars, tokensOf } from "../ui/format";

export type Unit = "tokens" | "dollars";
export type Amount = Record<Unit, number>;

/** What one model or one person spent. */
export interface Spender extends Amount {
  name: string;
}

/** A band of the chart. */
export interface Series {
  name: string;
  colour: string;
  /** One for each day. */
  values: number[];
}

export const FORMATS: Record<Unit, (amount: number) => string> = { tokens: count, dollars };

const DAY_MS = 86_400_000;

/** More colours than this cannot be told apart, so further models share the last band. */
const COLOURS = 8;

const dayFormat = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", timeZone: "UTC" });

export const dayName = (day: string) => dayFormat.format(new Date(day));

/** The days in UTC that end with the one of `now`, oldest first. */
export const lastDays = (length: number, now: number) =>
  Array.from({ length }, (_, index) => new Date(now - (length - 1 - index) * DAY_MS).toISOString().slice(0, 10));

export const sum = (numbers: number[]) => numbers.reduce((total, number) => total + number, 0);

export const itemOf = (row: UsageRow) => row.model ?? `${row.tool} (tool)`;

export const amountOf = (rows: UsageRow[]): Amount => ({
  tokens: sum(rows.map(({ usage }) => tokensOf(usage))),
  dollars: sum(rows.map(({ usage }) => usage.cost ?? 0)),
});

/** The greatest first. */
export function ranked(rows: UsageRow[], nameOf: (row: UsageRow) => string, unit: Unit): Spender[] {
  const spenders = [...Map.groupBy(rows, nameOf)].map(([name, own]) => ({ name, ...amountOf(own) }));
  return spenders.toSorted((a, b) => b[unit] - a[unit] || b.tokens - a.tokens);
}

/** The band of the model at `rank`, of `all` that spent something. */
const bandOf = (rank: number, all: number) => (all > COLOURS && rank >= COLOURS - 1 ? "other" : rank);

export const colourOf = (rank: number, all: number) => `var(--series-${bandOf(rank, all)})`;

/** `models` are those that are drawn, by rank. */
export function seriesOf(rows: UsageRow[], models: Spender[], days: string[], unit: Unit): Series[] {
  const bands = Map.groupBy(models, (_, rank) => colourOf(rank, models.length));
  return [...bands].map(([colour, members]) => {
    const names = members.map(({ name }) => name);
    const byDay = Map.groupBy(
      rows.filter((row) => names.includes(itemOf(row))),
      (row) => row.day,
    );
    const values = days.map((day) => amountOf(byDay.get(day) ?? [])[unit]);
    return { name: names.length === 1 ? names[0]! : `${names.length} others`, colour, values };
  });
}

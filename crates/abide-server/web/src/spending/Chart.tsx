import { useEffect, useState } from "preact/hooks";
import { classes } from "../ui/controls";
import { dayName, FORMATS, sum, type Series, type Unit } from "./ledger";

/** As many dates as fit below the bars on a phone. */
const MOST_DATES = 5;

const digits = { notation: "compact", maximumSignificantDigits: 3 } as const;
const AXES: Record<Unit, Intl.NumberFormat> = {
  tokens: new Intl.NumberFormat("en", digits),
  dollars: new Intl.NumberFormat("en", { ...digits, style: "currency", currency: "USD" }),
};

const percent = (share: number) => `${100 * share}%`;

/** Round amounts, from zero to the first that is not below `most`. */
function ticksTo(most: number): number[] {
  const power = 10 ** Math.floor(Math.log10(most / 4));
  const step = power * ([1, 2, 5].find((factor) => 4 * factor * power >= most) ?? 10);
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, index) => index * step);
}

/** Stacked bars, one for each day. Some day must have spent something. */
export function Chart({ days, series, unit }: { days: string[]; series: Series[]; unit: Unit }) {
  const [pointed, point] = useState<number>();
  // A finger never leaves, so the next touch elsewhere puts the day's figures away.
  useEffect(() => {
    const clear = ({ target }: Event) => (target as Element).closest(".chart > svg") || point(undefined);
    addEventListener("pointerdown", clear);
    return () => removeEventListener("pointerdown", clear);
  }, []);
  const chosen = pointed ?? days.length - 1;
  const totals = days.map((_, day) => sum(series.map(({ values }) => values[day]!)));
  const ticks = ticksTo(Math.max(...totals));
  const y = (amount: number) => percent(1 - amount / ticks.at(-1)!);
  const x = (day: number, offset = 0) => percent((day + 0.5) / days.length + offset);
  const width = Math.min(0.72 / days.length, 0.12);
  const dateEvery = Math.ceil(days.length / MOST_DATES);

  const parts = series.filter(({ values }) => values[chosen]! > 0);
  const [date, total] = [dayName(days[chosen]!), parts.length > 0 ? FORMATS[unit](totals[chosen]!) : "Nothing"];
  const spoken = [`${date}: ${total}`, ...parts.map(({ name, values }) => `${name} ${FORMATS[unit](values[chosen]!)}`)];
  const follow = ({ clientX, currentTarget }: PointerEvent) => {
    const box = (currentTarget as Element).getBoundingClientRect();
    point(Math.max(0, Math.min(days.length - 1, Math.floor((days.length * (clientX - box.left)) / box.width))));
  };

  return (
    <div
      class="chart"
      onPointerDown={follow}
      onPointerMove={follow}
      onPointerCancel={() => point(undefined)}
      onPointerLeave={({ pointerType }) => pointerType === "mouse" && point(undefined)}
    >
      {/* Unseen, it gives the chart its keys, and a screen reader each day's figures. */}
      <input
        type="range"
        aria-label={`Day in the chart of ${unit}`}
        aria-valuetext={spoken.join("; ")}
        max={days.length - 1}
        value={chosen}
        onInput={({ currentTarget }) => point(currentTarget.valueAsNumber)}
        onFocus={() => point(chosen)}
        onBlur={() => point(undefined)}
      />
      <svg aria-hidden="true">
        {pointed !== undefined && (
          <rect class="pointed" x={percent(pointed / days.length)} width={percent(1 / days.length)} height="100%" />
        )}
        {ticks.map((tick) => (
          <g key={tick}>
            <line x2="100%" y1={y(tick)} y2={y(tick)} />
            <text x="-8" y={y(tick)} dy="0.35em" text-anchor="end">
              {AXES[unit].format(tick)}
            </text>
          </g>
        ))}
        {days.map((name, day) => (
          <g key={name} class="day">
            {series.map(({ colour, values }, band) => {
              const top = sum(series.slice(0, band + 1).map((below) => below.values[day]!));
              const height = percent(values[day]! / ticks.at(-1)!);
              return (
                values[day]! > 0 && (
                  <rect
                    key={colour}
                    x={x(day, -width / 2)}
                    y={y(top)}
                    width={percent(width)}
                    height={height}
                    style={{ fill: colour }}
                  />
                )
              );
            })}
            {(days.length - 1 - day) % dateEvery === 0 && (
              <text x={x(day)} y="100%" dy="18" text-anchor="middle">
                {dayName(name)}
              </text>
            )}
          </g>
        ))}
      </svg>
      {pointed !== undefined && (
        <dl class={classes("readout", pointed < days.length / 2 && "at-end")} aria-hidden="true">
          <div>
            <dt>{date}</dt>
            <dd>{total}</dd>
          </div>
          {parts.toReversed().map(({ name, colour, values }) => (
            <div key={colour}>
              <dt class="truncate">
                <Swatch colour={colour} />
                <bdi>{name}</bdi>
              </dt>
              <dd>{FORMATS[unit](values[chosen]!)}</dd>
            </div>
          ))}
        </dl>
      )}
    </div>
  );
}

export const Swatch = ({ colour }: { colour?: string }) => <span class="swatch" style={{ background: colour }} />;

import { elementScroll, observeElementOffset, observeElementRect, Virtualizer } from "@tanstack/virtual-core";
import type { ComponentChildren } from "preact";
import { useCallback, useLayoutEffect, useRef, useState } from "preact/hooks";
import { Button } from "./controls";

/** More is asked for when the rows in sight come this close to an end. */
const NEAR_ROWS = 15;
/** A reader within this many pixels of the end is following it. */
const FOLLOW_PX = 32;
/** How much of the rows above a target stays in sight. */
const TARGET_MARGIN_PX = 64;

interface Props<Row> {
  label: string;
  class: string;
  rows: Row[];
  keyOf: (row: Row) => string;
  /** A typical row's height. Rows are measured once they are drawn. */
  estimate: number;
  padding?: number;
  /** The key of a row to bring into sight. Without one, the list starts at its end. */
  target?: string;
  onNearStart?: () => unknown;
  /** Given while the last row is not the latest. */
  later?: { load: () => unknown; jump: () => void };
  /** Scrolls to the end whenever it changes. */
  followCue?: unknown;
  children: (row: Row) => ComponentChildren;
}

/** Draws only the rows in sight. It keeps its place when rows are added above, and follows its end from there. */
export function VirtualList<Row>(props: Props<Row>) {
  const { rows, keyOf, target, later } = props;
  const scroller = useRef<HTMLDivElement>(null);
  const following = useRef(!target);
  const last = useRef({ top: 0, height: 0 });
  const [, redraw] = useState({});

  const distanceToEnd = ({ scrollHeight, scrollTop, clientHeight } = scroller.current!) =>
    scrollHeight - scrollTop - clientHeight;
  const remember = () => (last.current = { top: scroller.current!.scrollTop, height: scroller.current!.clientHeight });
  // A list whose height changes is moved by the browser, and not by the reader.
  const wentUp = ({ scrollTop, clientHeight } = scroller.current!) =>
    scrollTop < last.current.top && clientHeight === last.current.height;
  /** The scroll event comes a frame late. Whatever moves the list before then would undo the reader's move. */
  const noticeReader = () => {
    if (scroller.current && following.current && wentUp() && distanceToEnd() > 1) following.current = false;
  };
  const scrollToFn: typeof elementScroll = (...move) => {
    noticeReader();
    elementScroll(...move);
    if (scroller.current && following.current) remember();
  };
  noticeReader();

  const options = {
    count: rows.length,
    getItemKey: useCallback((index: number) => keyOf(rows[index]!), [rows]),
    estimateSize: () => props.estimate,
    getScrollElement: () => scroller.current,
    paddingStart: props.padding,
    paddingEnd: props.padding,
    scrollPaddingStart: TARGET_MARGIN_PX,
    overscan: 6,
    anchorTo: "end" as const,
    // Following is done here, where the list's own height and rows that replace each other are seen too.
    scrollEndThreshold: -Infinity,
    initialOffset: target ? 0 : rows.length * props.estimate,
    scrollToFn,
    observeElementRect,
    observeElementOffset,
    onChange: () => redraw({}),
  };
  const [list] = useState(() => new Virtualizer<HTMLDivElement, HTMLDivElement>(options));
  list.setOptions(options);

  const keepAtEnd = () => {
    const element = scroller.current!;
    if (!following.current) return;
    if (distanceToEnd() > 1) element.scrollTop = element.scrollHeight;
    remember();
  };
  const follow = () => {
    following.current = true;
    remember();
    list.cancelScroll();
    redraw({});
  };
  const onScroll = () => {
    // The event may arrive after the list has gone.
    if (!scroller.current) return;
    if (distanceToEnd() <= (wentUp() ? 1 : FOLLOW_PX)) following.current = !later;
    else noticeReader();
    remember();
  };

  useLayoutEffect(() => {
    const resizes = new ResizeObserver(keepAtEnd);
    resizes.observe(scroller.current!);
    const unmount = list._didMount();
    return () => {
      resizes.disconnect();
      unmount();
    };
  }, []);

  useLayoutEffect(() => {
    list._willUpdate();
    keepAtEnd();
  });

  const targetIndex = target ? rows.findIndex((row) => keyOf(row) === target) : -1;
  useLayoutEffect(() => {
    if (targetIndex < 0) return;
    const box = scroller.current!.getBoundingClientRect();
    const row = scroller.current!.querySelector(`[data-index="${targetIndex}"]`)?.getBoundingClientRect();
    if (row && row.top >= box.top && row.bottom <= box.bottom) return;
    following.current = false;
    list.scrollToIndex(targetIndex, { align: "start" });
  }, [target, targetIndex < 0]);

  const firstCue = useRef(props.followCue);
  useLayoutEffect(() => void (props.followCue !== firstCue.current && follow()), [props.followCue]);

  const items = list.getVirtualItems();
  const [firstDrawn, lastDrawn] = [items[0]?.index ?? 0, items.at(-1)?.index ?? 0];
  useLayoutEffect(() => {
    // While the list is on its way to a row, what is in sight says nothing about what the reader wants.
    const frame = requestAnimationFrame(() => {
      if (firstDrawn < NEAR_ROWS) props.onNearStart?.();
      if (lastDrawn >= rows.length - NEAR_ROWS) later?.load();
    });
    return () => cancelAnimationFrame(frame);
  }, [firstDrawn, lastDrawn, rows]);

  const isAway = later || (!following.current && list.getDistanceFromEnd() > 4 * FOLLOW_PX);
  return (
    <div class={`virtual ${props.class}`}>
      <div
        ref={scroller}
        class="virtual-scroller"
        role="region"
        aria-label={props.label}
        tabIndex={0}
        onScroll={onScroll}
      >
        <div class="virtual-rows" style={{ height: `${list.getTotalSize()}px` }}>
          {items.map(({ key, index, start }) => (
            <div key={key} ref={list.measureElement} data-index={index} style={{ transform: `translateY(${start}px)` }}>
              {props.children(rows[index]!)}
            </div>
          ))}
        </div>
      </div>
      {isAway && (
        <Button class="jump" icon="down" onClick={later?.jump ?? follow}>
          Latest
        </Button>
      )}
    </div>
  );
}

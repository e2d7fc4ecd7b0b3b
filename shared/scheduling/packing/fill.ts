// Fills one bin from the pods that are left.

import { addScaled, at, type Bin, dot, type Item, timesIn } from "./problem.ts";

/** An item, and how many of its pods still have no bin. */
export interface Stock {
  readonly index: number;
  readonly item: Item;
  left: number;
}

/** A bin that is being filled. */
export class Filling {
  readonly room: number[];
  readonly contents = new Map<number, number>();
  readonly #counts = new Map<number, number>();
  readonly #caps = new Map<number, number>();

  constructor(
    readonly bin: Bin,
    share = 1,
  ) {
    this.room = bin.room.map((amount) => amount * share);
  }

  /** How many more of the stock's pods it can take. */
  roomFor({ index, item, left }: Stock): number {
    let times = timesIn(this.room, item.size);
    if (times === 0) return 0;
    times = Math.min(times, left - (this.contents.get(index) ?? 0));
    const below = (counter: number, most = Infinity) => most - (this.#counts.get(counter) ?? 0);
    for (const counter of item.counters) times = Math.min(times, below(counter, this.#caps.get(counter)));
    for (const [counter, most] of item.caps) {
      if (item.counters.includes(counter)) times = Math.min(times, below(counter, most));
      else if (below(counter, most) < 0) return 0;
    }
    return Math.max(times, 0);
  }

  /** Adds up to `most` of the stock's pods, and says how many. */
  add(stock: Stock, most = Infinity): number {
    const count = most > 0 ? Math.min(this.roomFor(stock), most) : 0;
    if (count === 0) return 0;
    const { index, item } = stock;
    addScaled(this.room, item.size, -count);
    this.contents.set(index, (this.contents.get(index) ?? 0) + count);
    for (const counter of item.counters) this.#counts.set(counter, (this.#counts.get(counter) ?? 0) + count);
    for (const [counter, cap] of item.caps) this.#caps.set(counter, Math.min(this.#caps.get(counter) ?? cap, cap));
    return count;
  }
}

/** Above 0.5, small pods would go first. They are better kept for the last gaps. */
const SIZE_NEUTRALITY = 0.45;

/** Keeps taking the pods whose shape is most like that of the room that is left, so that no resource is stranded. */
export function fill(filling: Filling, stocks: readonly Stock[], prices: readonly number[]): void {
  // Pods that must be on different nodes need a place on each.
  for (const stock of stocks) if (stock.item.caps.length > 0) filling.add(stock, 1);

  const { room, bin } = filling;
  const weights = bin.room.map((amount, index) => (amount > 0 ? at(prices, index) / amount : 0));
  const open = stocks.map((stock) => {
    const weighted = stock.item.size.map((amount, index) => amount * at(weights, index));
    const length = dot(weighted, stock.item.size) ** SIZE_NEUTRALITY || 1;
    return { stock, direction: weighted.map((amount) => amount / length) };
  });
  for (;;) {
    let best: Stock | undefined;
    let bestScore = -1;
    let kept = 0;
    for (const each of open) {
      const score = dot(each.direction, room);
      if (score > bestScore) {
        if (filling.roomFor(each.stock) === 0) continue;
        best = each.stock;
        bestScore = score;
      }
      open[kept++] = each;
    }
    open.length = kept;
    if (!best) return;
    filling.add(best, Math.ceil(timesIn(room, best.item.size) / 3));
  }
}

// Ways to fill one bin from the pods that are left.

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

/** `stocks` are in order, the hardest to place first, and `demand` is their sum. */
export type Fill = (
  filling: Filling,
  stocks: readonly Stock[],
  demand: readonly number[],
  prices: readonly number[],
) => void;

/**
 * Takes the same share of every item, and then whatever still fits. kube-scheduler fills a new node from its queue in
 * much this way, so a plan of such nodes holds whichever of them comes up first.
 */
export const evenly: Fill = (filling, stocks, demand, prices) => {
  const share = Math.min(1, ...demand.map((amount, index) => (amount > 0 ? at(filling.bin.room, index) / amount : 1)));
  // What rounding has taken from the larger pods is made up by the smaller.
  let owed = 0;
  for (const stock of stocks) {
    const worth = dot(stock.item.size, prices);
    const taken = filling.contents.get(stock.index) ?? 0;
    const due = share * stock.left - taken;
    const wanted =
      stock.item.caps.length > 0 ? Math.ceil(due) : Math.min(Math.round(due + owed / worth), Math.ceil(due));
    owed += (due - filling.add(stock, wanted)) * worth;
  }
  for (const stock of stocks) filling.add(stock);
};

/** Keeps taking the pods whose shape is most like that of the room that is left, so that no resource is stranded. */
export const snugly: Fill = (filling, stocks, _demand, prices) => {
  const { room } = filling;
  const weights = filling.bin.room.map((amount, index) => (amount > 0 ? at(prices, index) / amount : 0));
  let open = stocks;
  for (const stock of stocks) if (stock.item.caps.length > 0) filling.add(stock, 1);
  while (open.length > 0) {
    const fitting: Stock[] = [];
    let [best, bestScore, bestCount] = [open[0], -1, 0];
    for (const stock of open) {
      const count = filling.roomFor(stock);
      if (count === 0) continue;
      fitting.push(stock);
      let [along, length] = [0, 0];
      for (let index = 0; index < room.length; index++) {
        const weighted = at(stock.item.size, index) * at(weights, index);
        along += weighted * at(room, index);
        length += weighted * at(stock.item.size, index);
      }
      // A little in favour of large pods, since small ones are needed to fill the last gaps.
      const score = along / length ** 0.45;
      if (score > bestScore) [best, bestScore, bestCount] = [stock, score, count];
    }
    if (!best || bestCount === 0) return;
    filling.add(best, Math.min(bestCount, Math.ceil(timesIn(room, best.item.size) / 3)));
    open = fitting;
  }
};

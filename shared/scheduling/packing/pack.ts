import { evenly, type Fill, type Stock, snugly } from "./fill.ts";
import { demandOf, Packer, pricesFor } from "./greedy.ts";
import { type Bin, dot, type PackedBin, type Problem } from "./problem.ts";

/** More items than this are dealt into several problems, which keeps the time linear at the cost of a few small bins. */
const MOST_ITEMS = 200;
/** Buying by worth leaves an awkward remainder, so for the last few bins the runners-up are followed to the end too. */
const LAST_BINS = 3;
const RUNNERS_UP = 6;

const isBetter = (a: Packer, b: Packer) => (a.unplaced - b.unplaced || a.cost - b.cost) < -1e-9;

/** Returns the best complete packing that it meets. `trail` gets the packer as it was before each step. */
function finish(packer: Packer, trail?: Packer[]): Packer {
  let best: Packer | undefined;
  for (let [choice] = packer.choices(); choice; [choice] = packer.choices()) {
    trail?.push(packer.copy());
    if (trail && trail.length > LAST_BINS) trail.shift();
    const last = packer.lastBin();
    if (last) {
      const ended = packer.copy();
      ended.buy(last);
      if (!best || isBetter(ended, best)) best = ended;
    }
    packer.buy(choice);
  }
  return best && !isBetter(packer, best) ? best : packer;
}

function packWith(problem: Problem, fill: Fill, stocks: readonly Stock[], budgets: readonly number[]): Packer {
  const trail: Packer[] = [];
  let best = finish(Packer.start(problem, fill, stocks, budgets), trail);
  for (const before of trail) {
    for (const choice of before.choices(RUNNERS_UP).slice(1)) {
      const packer = before.copy();
      packer.buy(choice);
      const other = finish(packer);
      if (isBetter(other, best)) best = other;
    }
  }
  return best;
}

/** Those with the fewest kinds of bin come first, then those that need many bins, then the large. */
function hardestFirst({ items, bins }: Problem): Stock[] {
  const stocks = items.map((item, index) => ({ index, item, left: item.count }));
  const prices = pricesFor(bins, demandOf(stocks));
  const binsNeeded = ({ item }: Stock) =>
    Math.max(0, ...item.caps.map(([counter, most]) => (item.counters.includes(counter) ? item.count / most : 0)));
  return stocks
    .map((stock) => ({ stock, bins: binsNeeded(stock), worth: dot(stock.item.size, prices) }))
    .sort(
      (a, b) =>
        a.stock.item.toleratedKinds.size - b.stock.item.toleratedKinds.size || b.bins - a.bins || b.worth - a.worth,
    )
    .map(({ stock }) => stock);
}

/** Cheap bins for as many of the pods as the budgets allow. */
export function pack<B extends Bin>(problem: Problem<B>): PackedBin<B>[] {
  if (problem.bins.length === 0) return [];
  const stocks = hardestFirst(problem);
  const parts = Math.ceil(stocks.length / MOST_ITEMS);
  const packed: PackedBin[] = [];
  let { budgets } = problem;
  for (let part = 0; part < parts; part++) {
    const own = stocks.filter((_, index) => index % parts === part);
    const best = [evenly, snugly]
      .map((fill) => packWith(problem, fill, own, budgets))
      .reduce((a, b) => (isBetter(b, a) ? b : a));
    for (const bin of best.packed) packed.push(bin);
    budgets = best.budgets;
  }
  return packed as PackedBin<B>[];
}

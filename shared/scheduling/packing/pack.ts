// Makes a few packings and keeps the one that will cost least once kube-scheduler has bound the pods. The cheapest on paper
// mixes shapes of node and fills each with just the right pods. Equal nodes cost a little more, but any pod suits any.

import { groupBy } from "../../util/collections.ts";
import type { Stock } from "./fill.ts";
import { demandOf, isTwin, Packer, pricesFor } from "./greedy.ts";
import { at, type Bin, dot, type Item, mostInOneBin, type PackedBin, type Problem } from "./problem.ts";
import { leftoverCost, likelyQueues } from "./replay.ts";

/** More items than this are dealt into several problems, which keeps the time linear at the cost of a few small bins. */
const MOST_ITEMS = 250;
/** How many sizes are tried as the one that nearly all nodes have. */
const USUAL_SIZES = 4;
/** Beyond so many pods times nodes there is no replay, and equal nodes are taken on trust if they cost little more. */
const MOST_REPLAYED = 200_000;
/**
 * How much more than the cheapest packing one may cost because it strands less room. Without a bound, one more size on
 * offer can make a plan much more expensive. On the packing workloads, equal nodes are worth up to 7% in a large plan.
 */
const MOST_PREMIUM = { few: 1.1, many: 1.08 };
const FEW_NODES = 8;
/** For a few nodes, a second purchase costs more than room to spare. So many larger plans are tried, this share apart in price. */
const PADDING = { plans: 2, step: 0.015 };

const byCost = (a: Packer, b: Packer) => a.unplaced - b.unplaced || a.cost - b.cost;
const isBetter = (a: Packer, b: Packer) => byCost(a, b) < -1e-9;

/** Returns the best complete packing that it meets. */
function finish(packer: Packer): Packer {
  let best: Packer | undefined;
  for (let choice = packer.choice(); choice; choice = packer.choice()) {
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

/** The fewest bins that an item's pods can be in. */
const binsNeeded = ({ item }: Stock): number => item.count / mostInOneBin(item);

/** The sizes of which a fleet would cost least, if each node stranded half of a typical pod. */
function usualSizes(bins: readonly Bin[], stocks: readonly Stock[]): Bin[] {
  const demand = demandOf(stocks);
  const stranded = demand.map((total, index) =>
    total > 0 ? stocks.reduce((sum, { item, left }) => sum + left * at(item.size, index) ** 2, 0) / total / 2 : 0,
  );
  const apart = stocks.reduce((most, stock) => Math.max(most, binsNeeded(stock)), 1);
  const distinct = bins
    .filter((bin, index) => !bins.slice(Math.max(index - 1, 0), index).some((before) => isTwin(before, bin)))
    .map((bin) => {
      const usable = (index: number) => Math.max(at(bin.room, index) - at(stranded, index), 0);
      return { bin, count: Math.max(...demand.map((total, index) => (total > 0 ? total / usable(index) : 0))) };
    })
    .filter(({ count }) => count > 1 && count < Infinity)
    .sort((a, b) => a.count * a.bin.cost - b.count * b.bin.cost);
  const numerous = distinct.filter(({ count }) => count > apart - 1);
  return [...new Set([...numerous.slice(0, USUAL_SIZES / 2), ...distinct])].slice(0, USUAL_SIZES).map(({ bin }) => bin);
}

function bestPacking(problem: Problem, stocks: readonly Stock[], budgets: readonly number[]): Packer {
  const packWith = (usual?: Bin) => finish(new Packer(problem, stocks, budgets, usual?.room));
  const cheapest = packWith();
  if (cheapest.packed.length <= 1) return cheapest;

  const pods = stocks.reduce((sum, { left }) => sum + left, 0);
  const sizes = usualSizes(problem.bins, stocks);
  if (pods * cheapest.packed.length > MOST_REPLAYED) {
    const even = packWith(sizes[0]);
    return even.unplaced <= cheapest.unplaced && even.cost < MOST_PREMIUM.many * cheapest.cost ? even : cheapest;
  }
  const prices = pricesFor(problem.bins, demandOf(stocks));
  const queues = likelyQueues(stocks, prices);
  let best = { packer: cheapest, cost: Infinity };
  // The replay expects too many leftovers of pods that are spread, and consolidation would take their padding away again.
  const isPlain = stocks.every(
    ({ item }) => !item.caps.length && problem.bins.every(({ kind }) => item.kinds.has(kind)),
  );
  const padded = (packer: Packer) =>
    isPlain && packer.packed.length < FEW_NODES ? packer.padded(PADDING.plans, PADDING.step * packer.cost) : [];
  const packers = [cheapest, ...sizes.map(packWith)].flatMap((packer) => [packer, ...padded(packer)]).sort(byCost);
  const [first = cheapest] = packers;
  const mostPremium = first.packed.length < FEW_NODES ? MOST_PREMIUM.few : MOST_PREMIUM.many;
  for (const packer of packers) {
    if (packer.cost > mostPremium * first.cost) break;
    if (best.cost < Infinity && (packer.unplaced > best.packer.unplaced || packer.cost >= best.cost)) break;
    const bins = packer.packed.map(({ bin }) => bin);
    const cost = packer.cost + leftoverCost(bins, queues, problem.bins);
    if (cost < best.cost) best = { packer, cost };
  }
  return best.packer;
}

/** Those with the fewest kinds of bin come first, then those that need many bins, then the large. */
function hardestFirst(stocks: readonly Stock[], bins: readonly Bin[]): Stock[] {
  const prices = pricesFor(bins, demandOf(stocks));
  return stocks
    .map((stock) => ({
      stock,
      kinds: stock.item.toleratedKinds.size,
      bins: binsNeeded(stock),
      worth: dot(stock.item.size, prices),
    }))
    .sort((a, b) => a.kinds - b.kinds || b.bins - a.bins || b.worth - a.worth)
    .map(({ stock }) => stock);
}

/** Sets of items that can never share a bin with those of another set, such as the pods of dedicated pools. */
function independentSets({ items }: Problem): Stock[][] {
  const parents = new Map<number, number>();
  const rootOf = (kind: number): number => {
    const parent = parents.get(kind) ?? kind;
    const root = parent === kind ? kind : rootOf(parent);
    parents.set(kind, root);
    return root;
  };
  const setOf = ({ toleratedKinds: [first = 0] }: Item) => rootOf(first);
  for (const item of items) for (const kind of item.toleratedKinds) parents.set(rootOf(kind), setOf(item));
  const stocks = items.map((item, index) => ({ index, item, left: item.count }));
  return [...groupBy(stocks, ({ item }) => setOf(item)).values()];
}

/** Cheap bins for as many of the pods as the budgets allow. */
export function pack<B extends Bin>(problem: Problem<B>): PackedBin<B>[] {
  const packed: PackedBin[] = [];
  let { budgets } = problem;
  for (const set of independentSets(problem)) {
    const kinds = new Set(set.flatMap(({ item }) => [...item.kinds]));
    const bins = problem.bins.filter(({ kind }) => kinds.has(kind));
    const stocks = hardestFirst(set, bins);
    const parts = Math.ceil(stocks.length / MOST_ITEMS);
    for (let part = 0; part < parts; part++) {
      const dealt = stocks.filter((_, index) => index % parts === part);
      const best = bestPacking({ ...problem, bins }, dealt, budgets);
      for (const bin of best.packed) packed.push(bin);
      budgets = best.budgets;
    }
  }
  return packed as PackedBin<B>[];
}

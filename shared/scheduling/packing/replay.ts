// kube-scheduler will not follow a plan. It takes the pods in the order of its queue and gives each the emptiest node
// that is up, so room is stranded and the pods that are left over need more nodes. This estimates what those will cost.

import { getOrCreate, groupBy } from "../../util/collections.ts";
import { Filling, type Stock } from "./fill.ts";
import { addScaled, at, type Bin, dot } from "./problem.ts";
import { lowerBound } from "./unit-prices.ts";

/** A second purchase is small and lopsided, strands room in its turn, and keeps its pods waiting. */
const LEFTOVER_MARKUP = 1.5;

/** By default kube-scheduler also spreads each workload over the nodes. This is that score's weight beside the others. */
const SPREADING = 1;

/** Spreads evenly over 0 to 1, in no order. */
const scatter = (index: number) => (index * 0.618034) % 1;

/** The share of the queue over which the pods of one workload are mixed with others. */
const OVERLAP = 0.3;

/**
 * The queue's order cannot be known, but it is roughly one workload after another. Three are tried: any, small pods first,
 * and pods that need little memory for their cores first.
 */
export function likelyQueues(stocks: readonly Stock[], prices: readonly number[]): Stock[][] {
  const keys: ((stock: Stock) => number)[] = [
    ({ index }) => scatter(index + 1),
    ({ item }) => dot(item.size, prices),
    ({ item }) => at(item.size, 1) / (at(item.size, 0) || 1e-3),
  ];
  return keys.map((keyOf) => {
    const queue: { stock: Stock; position: number }[] = [];
    for (const [turn, stock] of stocks.toSorted((a, b) => keyOf(a) - keyOf(b)).entries()) {
      for (let pod = 0; pod < stock.left; pod++)
        queue.push({ stock, position: turn / stocks.length + (OVERLAP * pod) / stock.left });
    }
    return queue.sort((a, b) => a.position - b.position).map(({ stock }) => stock);
  });
}

/** kube-scheduler's two scores for resources: how much would be free, and how alike the shares of cores and memory. */
function scoreOf({ bin, room }: Filling, { item }: Stock): number {
  const cores = (at(room, 0) - at(item.size, 0)) / at(bin.room, 0);
  const memory = (at(room, 1) - at(item.size, 1)) / at(bin.room, 1);
  return (cores + memory - Math.abs(cores - memory)) / 2;
}

/** The pods that find no room on the nodes, which have just come up. */
function leftovers(bins: readonly Bin[], queue: readonly Stock[]): readonly Stock[] {
  const nodes = bins.map((bin) => new Filling(bin));
  const tallies = new Map<Stock, { counts: number[]; most: number; isRefused: boolean }>();
  return queue.filter((stock) => {
    const tally = getOrCreate(tallies, stock, () => ({ counts: bins.map(() => 0), most: 0, isRefused: false }));
    if (tally.isRefused) return true;
    let best = -1;
    let bestScore = -Infinity;
    for (let index = 0; index < nodes.length; index++) {
      const node = nodes[index] as Filling;
      const score = scoreOf(node, stock) - (SPREADING * at(tally.counts, index)) / (tally.most + 1);
      if (score <= bestScore || !stock.item.toleratedKinds.has(node.bin.kind) || node.roomFor(stock) === 0) continue;
      best = index;
      bestScore = score;
    }
    tally.isRefused = !nodes[best]?.add(stock, 1);
    if (tally.isRefused) return true;
    tally.counts[best] = at(tally.counts, best) + 1;
    tally.most = Math.max(tally.most, at(tally.counts, best));
    return false;
  });
}

/** What more will be bought from `market`: the mean over the queues, with all nodes up at once and with a third early. */
export function leftoverCost(bins: readonly Bin[], queues: readonly Stock[][], market: readonly Bin[]): number {
  const costs = queues.flatMap((queue, turn) => {
    const inWave = (isEarly: boolean) => bins.filter((_, index) => scatter(index + turn) < 1 / 3 === isEarly);
    return [leftovers(bins, queue), leftovers(inWave(false), leftovers(inWave(true), queue))].map((left) => {
      const demand = left.reduce((total: number[], { item }) => addScaled(total, item.size, 1), []);
      const nodesNeeded = [...groupBy(left, (stock) => stock)].map(([{ item }, pods]) =>
        item.caps.length > 0 ? pods.length : 1,
      );
      return LEFTOVER_MARKUP * (lowerBound(market, demand) + (market[0]?.cost ?? 0) * Math.max(0, ...nodesNeeded));
    });
  });
  return costs.reduce((sum, cost) => sum + cost, 0) / costs.length;
}

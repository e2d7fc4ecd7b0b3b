// kube-scheduler will not follow a plan. It takes the pods in the order of its queue and gives each the emptiest node
// that is up, so room is stranded and the pods that are left over need more nodes. This estimates what those will cost.

import { getOrCreate, groupBy } from "../../util/collections.ts";
import { resourceScore } from "../kube-scheduler.ts";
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
 * The queue's order cannot be known, but it is roughly one workload after another. Four are tried: small pods first,
 * pods that need little memory for their cores first, and two in no order.
 */
export function likelyQueues(stocks: readonly Stock[], prices: readonly number[]): Stock[][] {
  const keys: ((stock: Stock) => number)[] = [
    ({ index }) => scatter(index + 1),
    ({ item }) => dot(item.size, prices),
    ({ item }) => at(item.size, 1) / (at(item.size, 0) || 1e-3),
    ({ index }) => scatter(3 * index + 2),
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

const scoreOf = ({ bin, room }: Filling, cores: number, memory: number): number =>
  resourceScore(((room[0] ?? 0) - cores) / (bin.room[0] ?? 0), ((room[1] ?? 0) - memory) / (bin.room[1] ?? 0));

/** The pods that find no room on the nodes, which have just come up. */
function leftovers(bins: readonly Bin[], queue: readonly Stock[]): readonly Stock[] {
  const nodes = bins.map((bin) => new Filling(bin));
  // For each item, the nodes that have not refused it yet, and how many of its pods they have.
  const tallies = new Map<Stock, { open: { node: Filling; count: number }[]; most: number }>();
  const newTally = ({ item }: Stock) => ({
    open: nodes.filter(({ bin }) => item.toleratedKinds.has(bin.kind)).map((node) => ({ node, count: 0 })),
    most: 0,
  });
  return queue.filter((stock) => {
    const tally = getOrCreate(tallies, stock, () => newTally(stock));
    const [cores, memory, penalty] = [at(stock.item.size, 0), at(stock.item.size, 1), SPREADING / (tally.most + 1)];
    for (let best = tally.open[0]; best; best = tally.open[0]) {
      let bestScore = -Infinity;
      for (const each of tally.open) {
        const score = scoreOf(each.node, cores, memory) - penalty * each.count;
        if (score <= bestScore) continue;
        best = each;
        bestScore = score;
      }
      if (best.node.add(stock, 1) > 0) {
        tally.most = Math.max(tally.most, ++best.count);
        return false;
      }
      tally.open.splice(tally.open.indexOf(best), 1);
    }
    return true;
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

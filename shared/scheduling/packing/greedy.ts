// Buys one bin after another: for the hardest pod that is left, the bin whose filling is worth the most for its cost.

import { getOrCreate } from "../../util/collections.ts";
import { Filling, fill, type Stock } from "./fill.ts";
import { addScaled, at, type Bin, dot, mostInOneBin, type PackedBin, type Problem, timesIn } from "./problem.ts";
import { unitPrices } from "./unit-prices.ts";

/** Bins are tried until about so many items have been looked at. */
const EFFORT = 200;
const FEWEST_TRIES = 3;

/** Even a resource that is in surplus is worth this share, or the pods that need much of it would all be left to the end. */
const SURPLUS_WORTH = 0.02;

/** The pods that a kind of bin may be bought for. */
interface Suited {
  stocks: Stock[];
  demand: number[];
  /** The part of the demand that could share one bin. */
  together: number[];
}

/** A packing under way. */
export class Packer {
  readonly budgets: number[];
  readonly packed: PackedBin[] = [];
  /** Pods for which no bin could be had. */
  unplaced = 0;
  cost = 0;
  /** Hardest first. */
  stocks: Stock[];
  #costByKind: number[] = [];
  readonly #lastPrices = new Map<Bin | undefined, { prices: number[]; demand: readonly number[] }>();

  /** With `usual`, only bins with that room are bought, for as long as there are the pods to fill one. */
  constructor(
    private readonly problem: Problem,
    stocks: readonly Stock[],
    budgets: readonly number[],
    readonly usual?: readonly number[],
  ) {
    this.stocks = stocks.map(({ index, item, left }) => ({ index, item, left }));
    this.budgets = [...budgets];
  }

  copy(): Packer {
    const copy = new Packer(this.problem, this.stocks, this.budgets, this.usual);
    for (const each of this.packed) copy.packed.push(each);
    copy.unplaced = this.unplaced;
    copy.cost = this.cost;
    copy.#costByKind = [...this.#costByKind];
    return copy;
  }

  /** The best bin to buy next. Undefined when no pod is left. */
  choice(): PackedBin | undefined {
    for (let hardest = this.#hardest(); hardest; hardest = this.#hardest()) {
      const choice = this.#choiceFor(hardest);
      if (choice) return choice;
      this.unplaced += hardest.left;
      this.stocks.splice(this.stocks.indexOf(hardest), 1);
    }
    return undefined;
  }

  /** Buys the bin, and more like it while that leaves at least as many pods as it takes. */
  buy({ bin, contents }: PackedBin): void {
    const taken = this.stocks.filter(({ index }) => contents.has(index));
    const possible = Math.min(
      ...taken.map(({ index, left }) => left / (contents.get(index) ?? 1)),
      this.#affordable(bin),
    );
    const times = Math.max(Math.floor(possible / 2), 1);
    for (const stock of taken) stock.left -= times * (contents.get(stock.index) ?? 0);
    for (let bought = 0; bought < times; bought++) this.packed.push({ bin, contents });
    this.#pay(bin, times);
    this.stocks = this.stocks.filter(({ left }) => left > 0);
  }

  #pay({ uses, cost, kind }: Bin, times: number): void {
    for (const [budget, amount] of uses) this.budgets[budget] = at(this.budgets, budget) - times * amount;
    this.cost += times * cost;
    this.#costByKind[kind] = at(this.#costByKind, kind) + times * cost;
  }

  /** Up to `most` copies in which the cheapest bin is a larger one, each `leastStep` more expensive than the one before. */
  padded(most: number, leastStep: number): Packer[] {
    const smallest = this.packed.reduce((a, b) => (b.bin.cost < a.bin.cost ? b : a));
    const { bin: before, contents } = smallest;
    const isLarger = ({ kind, room }: Bin) => kind === before.kind && timesIn(room, before.room) > 0;
    const copies: Packer[] = [];
    for (const bin of this.problem.bins.filter(isLarger)) {
      if (this.cost - before.cost + bin.cost <= (copies.at(-1) ?? this).cost + leastStep) continue;
      const copy = this.copy();
      copy.#pay(before, -1);
      if (copy.#affordable(bin) < 1 || this.problem.permits?.(bin, contents) === false) continue;
      copy.#pay(bin, 1);
      copy.packed[this.packed.lastIndexOf(smallest)] = { bin, contents };
      if (copies.push(copy) === most) break;
    }
    return copies;
  }

  /** The cheapest bin that holds all that is left, which buying by worth would often pass over. */
  lastBin(): PackedBin | undefined {
    const demand = demandOf(this.stocks);
    for (const bin of this.problem.bins) {
      if (timesIn(bin.room, demand) < 1 || this.#affordable(bin) < 1) continue;
      if (!this.stocks.every(({ item }) => item.kinds.has(bin.kind))) continue;
      const filling = new Filling(bin);
      if (!this.stocks.every((stock) => filling.add(stock) === stock.left)) return undefined;
      return (this.problem.permits?.(bin, filling.contents) ?? true) ? filling : undefined;
    }
    return undefined;
  }

  /**
   * Zones take turns. kube-scheduler does not keep a zone's nodes for the pods that need that zone, so one with less than
   * its share is full before they get there.
   */
  #hardest(): Stock | undefined {
    const [first] = this.stocks;
    let [hardest, least] = [first, Infinity];
    for (const stock of this.stocks) {
      if (stock.item.toleratedKinds.size !== first?.item.toleratedKinds.size) break;
      let spent = 0;
      for (const kind of stock.item.kinds) spent += at(this.#costByKind, kind);
      if (spent < least) [hardest, least] = [stock, spent];
    }
    return hardest;
  }

  #affordable({ uses }: Bin): number {
    let times = Infinity;
    for (const [budget, amount] of uses) times = Math.min(times, timesIn([at(this.budgets, budget)], [amount]));
    return times;
  }

  #choiceFor(hardest: Stock): PackedBin | undefined {
    const { kinds, size } = hardest.item;
    const possible = this.problem.bins.filter(
      (bin) => kinds.has(bin.kind) && timesIn(bin.room, size) > 0 && this.#affordable(bin) >= 1,
    );
    const [cheapest] = possible;
    if (!cheapest) return undefined;
    const byKind = new Map<number, Suited>();
    const suitedTo = ({ kind }: Bin) =>
      getOrCreate(byKind, kind, () => {
        const stocks = this.stocks.filter(({ item }) => item.kinds.has(kind));
        const together = demandOf(
          stocks.map((stock) => ({ ...stock, left: Math.min(stock.left, mostInOneBin(stock.item)) })),
        );
        return { stocks, demand: demandOf(stocks), together };
      });
    const prices = this.#pricesFor(possible, suitedTo(cheapest).demand);
    const usual = possible.filter((bin) => this.#isUsual(bin) && timesIn(bin.room, suitedTo(bin).together) === 0);

    const scoreOf = (bin: Bin, worth: number) => this.#scoreOf(bin, worth, dot(suitedTo(bin).demand, prices));
    const hopeful = (usual.length > 0 ? usual : possible)
      .map((bin) => ({ bin, bound: scoreOf(bin, mostWorth(bin, suitedTo(bin).together, prices)) }))
      .sort((a, b) => b.bound - a.bound || at(this.#costByKind, a.bin.kind) - at(this.#costByKind, b.bin.kind));

    const choices: { filling: Filling; score: number }[] = [];
    const tries = Math.max(FEWEST_TRIES, EFFORT / this.stocks.length);
    for (const { bin, bound } of hopeful) {
      if (choices[0] && (choices.length >= tries || bound <= choices[0].score)) break;
      if (choices.some(({ filling }) => isTwin(filling.bin, bin))) continue;
      const filling = this.#filled(bin, hardest, suitedTo(bin).stocks, prices);
      if (!filling) continue;
      choices.push({ filling, score: scoreOf(bin, this.#worthOf(filling, prices)) });
      choices.sort((a, b) => b.score - a.score);
    }
    const best = choices[0]?.filling;
    return best && usual.length === 0 ? this.#downsized(best, possible) : best;
  }

  /** With few nodes allowed, each must take its share of all that is `wanted`, whatever a smaller one would save. */
  #scoreOf({ cost, nodeBudget }: Bin, worth: number, wanted: number): number {
    const share = nodeBudget === undefined ? 0 : wanted / at(this.budgets, nodeBudget);
    return worth < share * (1 - 1e-9) ? worth / share - 1 : worth / cost;
  }

  #downsized({ bin, contents }: PackedBin, bins: readonly Bin[]): PackedBin {
    const used: number[] = [];
    for (const [index, count] of contents) addScaled(used, this.problem.items[index]?.size ?? [], count);
    return { contents, bin: bins.find(({ kind, room }) => kind === bin.kind && timesIn(room, used) > 0) ?? bin };
  }

  /** They change little from one bin to the next, and are the most expensive thing to work out. */
  #pricesFor(bins: readonly Bin[], demand: readonly number[]): number[] {
    const last = this.#lastPrices.get(bins[0]);
    const isAlike = (before: number, index: number) => Math.abs(at(demand, index) - before) <= before / 10;
    if (last?.demand.every(isAlike)) return last.prices;
    const prices = pricesFor(bins, demand);
    this.#lastPrices.set(bins[0], { prices, demand });
    return prices;
  }

  #isUsual({ room }: Bin): boolean {
    return this.usual?.every((amount, index) => amount === room[index]) ?? false;
  }

  /** Less and less full, down to the one pod, until the problem permits it. */
  #filled(bin: Bin, hardest: Stock, stocks: readonly Stock[], prices: number[]): Filling | undefined {
    const { permits = () => true } = this.problem;
    for (let share = 1; ; share *= 0.8) {
      const filling = new Filling(bin, share);
      if (filling.add(hardest, 1) === 0) break;
      fill(filling, stocks, prices);
      for (const stock of this.stocks) if (stock.item.toleratedKinds.has(bin.kind)) filling.add(stock);
      if (permits(bin, filling.contents)) return filling;
    }
    const alone = new Filling(bin);
    return alone.add(hardest, 1) > 0 && permits(bin, alone.contents) ? alone : undefined;
  }

  /** Pods that only use spare room add nothing: they must not make a larger bin look worth its cost. */
  #worthOf({ bin, contents }: Filling, prices: readonly number[]): number {
    let worth = 0;
    for (const [index, count] of contents) {
      const item = this.problem.items[index];
      if (item?.kinds.has(bin.kind)) worth += count * dot(item.size, prices);
    }
    return worth;
  }
}

/** No filling of the bin from `demand` is worth more. */
const mostWorth = ({ room }: Bin, demand: readonly number[], prices: readonly number[]): number =>
  room.reduce((sum, amount, index) => sum + Math.min(amount, at(demand, index)) * at(prices, index), 0);

/** One size in two zones, as a rule. */
export const isTwin = (a: Bin, b: Bin): boolean =>
  a.cost === b.cost && a.room.every((amount, index) => amount === b.room[index]);

export const demandOf = (stocks: readonly Stock[]): number[] =>
  stocks.reduce((total: number[], { item, left }) => addScaled(total, item.size, left), []);

/** The first two resources are cores and memory. */
export function pricesFor(bins: readonly Bin[], demand: readonly number[]): number[] {
  const prices = unitPrices(bins, demand);
  const worth = dot(prices, demand) || 1;
  return prices.map((price, index) => {
    const amount = at(demand, index);
    return amount > 0 ? price + ((index < 2 ? SURPLUS_WORTH : 1e-6) * worth) / amount : 0;
  });
}

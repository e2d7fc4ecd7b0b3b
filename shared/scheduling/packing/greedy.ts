// Buys one bin after another: for the hardest pod that is left, the bin whose filling is worth the most for its cost.

import { getOrCreate } from "../../util/collections.ts";
import { type Fill, Filling, type Stock } from "./fill.ts";
import { addScaled, at, type Bin, dot, type PackedBin, type Problem, timesIn } from "./problem.ts";
import { unitPrices } from "./unit-prices.ts";

/** Bins are tried until about so many items have been looked at. */
const EFFORT = 400;
const FEWEST_TRIES = 5;
/** Even a resource that is in surplus is worth this share, or the pods that need much of it would all be left to the end. */
const SURPLUS_WORTH = 0.02;

interface Choice {
  filling: Filling;
  score: number;
}

export const costOf = (packed: readonly PackedBin[]): number => packed.reduce((sum, { bin }) => sum + bin.cost, 0);

/** A packing under way. */
export class Packer {
  private constructor(
    private readonly problem: Problem,
    private readonly fill: Fill,
    /** Hardest first. */
    private stocks: Stock[],
    readonly budgets: number[],
    readonly packed: PackedBin[],
    /** Pods for which no bin could be had. */
    public unplaced: number,
  ) {}

  static start(problem: Problem, fill: Fill, stocks: readonly Stock[], budgets: readonly number[]): Packer {
    return new Packer(
      problem,
      fill,
      stocks.map((stock) => ({ ...stock })),
      [...budgets],
      [],
      0,
    );
  }

  copy(): Packer {
    const stocks = this.stocks.map((stock) => ({ ...stock }));
    return new Packer(this.problem, this.fill, stocks, [...this.budgets], [...this.packed], this.unplaced);
  }

  get cost(): number {
    return costOf(this.packed);
  }

  /** The best bins to buy next, the best first. Empty when no pod is left. */
  choices(wanted = 1): Filling[] {
    for (let [hardest] = this.stocks; hardest; [hardest] = this.stocks) {
      const choices = this.#choicesFor(hardest, wanted);
      if (choices.length > 0) return choices;
      this.unplaced += hardest.left;
      this.stocks.shift();
    }
    return [];
  }

  /** Buys the bin, and more like it while that leaves at least as many pods as it takes. */
  buy({ bin, contents }: Filling): void {
    const taken = this.stocks.filter(({ index }) => contents.has(index));
    const possible = Math.min(
      ...taken.map(({ index, left }) => left / (contents.get(index) ?? 1)),
      this.#affordable(bin),
    );
    const times = Math.max(Math.floor(possible / 2), 1);
    for (const stock of taken) stock.left -= times * (contents.get(stock.index) ?? 0);
    for (const [budget, amount] of bin.uses) this.budgets[budget] = at(this.budgets, budget) - times * amount;
    for (let bought = 0; bought < times; bought++) this.packed.push({ bin, contents });
    this.stocks = this.stocks.filter(({ left }) => left > 0);
  }

  /** The cheapest bin that holds all that is left, which buying by worth would often pass over. */
  lastBin(): Filling | undefined {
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

  #affordable({ uses }: Bin): number {
    return uses.reduce(
      (times, [budget, amount]) => Math.min(times, timesIn([at(this.budgets, budget)], [amount])),
      Infinity,
    );
  }

  #choicesFor(hardest: Stock, wanted: number): Filling[] {
    const { kinds, size } = hardest.item;
    const bins = this.problem.bins.filter(
      (bin) => kinds.has(bin.kind) && timesIn(bin.room, size) > 0 && this.#affordable(bin) >= 1,
    );
    const [cheapest] = bins;
    if (!cheapest) return [];
    const byKind = new Map<number, { stocks: Stock[]; demand: number[] }>();
    const suited = ({ kind }: Bin) =>
      getOrCreate(byKind, kind, () => {
        const stocks = this.stocks.filter(({ item }) => item.kinds.has(kind));
        return { stocks, demand: demandOf(stocks) };
      });
    const prices = pricesFor(bins, suited(cheapest).demand);

    // With few nodes allowed, each must take its share of the pods, whatever a smaller one would save.
    const scoreOf = (bin: Bin, worth: number) => {
      const share =
        bin.nodeBudget === undefined ? 0 : dot(suited(bin).demand, prices) / at(this.budgets, bin.nodeBudget);
      return worth < share * (1 - 1e-9) ? worth / share - 1 : worth / bin.cost;
    };
    const hopeful = bins
      .map((bin) => {
        const usable = bin.room.map((amount, index) => Math.min(amount, at(suited(bin).demand, index)));
        return { bin, bound: scoreOf(bin, dot(usable, prices)) };
      })
      .sort((a, b) => b.bound - a.bound);

    const choices: Choice[] = [];
    const tries = Math.max(FEWEST_TRIES, wanted, EFFORT / this.stocks.length);
    for (const [tried, { bin, bound }] of hopeful.entries()) {
      const last = choices[wanted - 1];
      if (last && (tried >= tries || bound <= last.score)) break;
      const filling = this.#filled(bin, hardest, suited(bin), prices);
      if (!filling) continue;
      choices.push({ filling, score: scoreOf(bin, this.#worthOf(filling, prices)) });
      choices.sort((a, b) => b.score - a.score);
    }
    return choices.slice(0, wanted).map(({ filling }) => filling);
  }

  #filled(bin: Bin, hardest: Stock, { stocks, demand }: { stocks: Stock[]; demand: number[] }, prices: number[]) {
    const { permits = () => true } = this.problem;
    for (let share = 1; ; share *= 0.8) {
      const filling = new Filling(bin, share);
      const isLast = timesIn(filling.room, hardest.item.size) === 0;
      const attempt = isLast ? new Filling(bin) : filling;
      if (attempt.add(hardest, 1) === 0) return undefined;
      if (!isLast) {
        this.fill(attempt, stocks, demand, prices);
        for (const stock of this.stocks) if (stock.item.toleratedKinds.has(bin.kind)) attempt.add(stock);
      }
      if (permits(bin, attempt.contents)) return attempt;
      if (isLast) return undefined;
    }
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

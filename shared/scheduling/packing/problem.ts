// Bin packing in plain numbers. Sizes and rooms are vectors over the same resources.

/** Pods that are alike for packing. */
export interface Item {
  count: number;
  size: readonly number[];
  /** The kinds of bin that may be bought for it. */
  kinds: ReadonlySet<number>;
  /** Those and the kinds whose spare room it may use. */
  toleratedKinds: ReadonlySet<number>;
  /** Each pod adds one to these counters of its bin. */
  counters: readonly number[];
  /** The most that a counter may reach in a bin that holds one of these pods. */
  caps: readonly (readonly [counter: number, most: number])[];
}

/** One way to buy a node. */
export interface Bin {
  kind: number;
  cost: number;
  room: readonly number[];
  /** What buying it takes from the budgets. */
  uses: readonly (readonly [budget: number, amount: number])[];
  /** The budget that counts its pool's nodes, if one does. */
  nodeBudget?: number;
}

/** How many pods of each item, by its index. */
export type Contents = ReadonlyMap<number, number>;

export interface Problem<B extends Bin = Bin> {
  items: readonly Item[];
  /** Cheapest first. */
  bins: readonly B[];
  budgets: readonly number[];
  /** Can refuse a filled bin. What it permits, it must also permit with fewer pods. */
  permits?(bin: B, contents: Contents): boolean;
}

export interface PackedBin<B extends Bin = Bin> {
  bin: B;
  contents: Contents;
}

const ROUNDING = 1e-6;

/** As far as the item's own counters go. */
export const mostInOneBin = ({ caps, counters }: Item): number =>
  caps.reduce((least, [counter, most]) => (counters.includes(counter) ? Math.min(least, most) : least), Infinity);

export const at = (vector: readonly number[], index: number): number => vector[index] ?? 0;

export function dot(a: readonly number[], b: readonly number[]): number {
  let sum = 0;
  for (let index = 0; index < a.length; index++) sum += (a[index] ?? 0) * (b[index] ?? 0);
  return sum;
}

/** How many times `size` goes into `room`. */
export function timesIn(room: readonly number[], size: readonly number[]): number {
  let times = Infinity;
  for (let index = 0; index < size.length; index++) {
    const amount = size[index] ?? 0;
    if (amount > 0) times = Math.min(times, ((room[index] ?? 0) + ROUNDING) / amount);
  }
  return Math.max(Math.floor(times), 0);
}

export function addScaled(total: number[], vector: readonly number[], times: number): number[] {
  for (let index = 0; index < vector.length; index++) total[index] = (total[index] ?? 0) + (vector[index] ?? 0) * times;
  return total;
}

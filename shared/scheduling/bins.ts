// Node options as the packer's bins. Most of a region's sizes are left out, as a cheaper one has as much room.

import { GIB } from "../api/quantity.ts";
import type { Commitment } from "../provider/instance-types/bill.ts";
import { getOrCreate, memoized } from "../util/collections.ts";
import type { NodeKind } from "./catalogue.ts";
import type { Limit, Limits, Use } from "./limits.ts";
import { costOf, type NodeOption } from "./node-options.ts";
import { type Bin, timesIn } from "./packing/problem.ts";
import { lowerBound } from "./packing/unit-prices.ts";
import type { PodGroup } from "./pod-groups.ts";
import { type Amounts, amountIn } from "./requests.ts";

/** In US dollars an hour, for what a node costs beside its VM and disk: addresses, a boot. It keeps plans from tiny nodes. */
const NODE_CHARGE = 0.03;
/**
 * The share of its cost that a prepaid node keeps in the packer's eyes. It is below any spot price, and above nothing, so
 * that a commitment is still spent on the sizes that suit the pods.
 */
const PREPAID_SHARE = 0.05;
/** For volumes without a limit. The packer needs a finite number. */
const UNLIMITED = 1e6;

interface Size {
  option: NodeOption;
  cost: number;
  room: readonly number[];
}

export interface OptionBin extends Bin, Size {
  nodeKind: NodeKind;
  /** What it is paid from. */
  commitment?: Commitment;
}

/** What is left of a commitment, as a budget of the packer. */
export interface Prepaid {
  commitment: Commitment;
  left: number;
  usedBy(option: NodeOption): number;
}

/** What the groups ask for, in the order of the packer's vectors. */
export const resourcesOf = (groups: readonly PodGroup[]): string[] => [
  ...new Set(["cpu", "memory", ...groups.flatMap(({ demand }) => Object.keys(demand)).sort()]),
];

export const vectorOf = (demand: Amounts, resources: readonly string[]): number[] =>
  resources.map((resource) => demand[resource] ?? 0);

/** Leaves out each of `sizes`, which are cheapest first, that the kept ones with as much room make needless. */
function dropDominated<S extends Size>(sizes: readonly S[], isNeedless?: (size: S, better: S[]) => boolean): S[] {
  const kept: S[] = [];
  for (const size of sizes) {
    const dominates = (other: S) => timesIn(other.room, size.room) > 0;
    if (!(isNeedless ? isNeedless(size, kept.filter(dominates)) : kept.findLast(dominates))) kept.push(size);
  }
  return kept;
}

const known = memoized((_: readonly NodeOption[]) => new Map<string, { all: Size[]; efficient: Size[] }>());

/** Cheapest first. The zones of one size differ in nothing that is packed, so one stands for them all. */
const sizesOf = ({ options }: NodeKind, resources: readonly string[]) =>
  getOrCreate(known(options), resources.join(), () => {
    const roomIn = (amount: number) => (amount === Infinity ? UNLIMITED : Math.max(amount, 0));
    const all = options
      .filter((option, index) => option.instanceType !== options[index - 1]?.instanceType)
      .map((option) => ({
        option,
        cost: costOf(option),
        room: resources.map((it) => roomIn(amountIn(option.free, it))),
      }))
      .sort((a, b) => a.cost - b.cost);
    return { all, efficient: dropDominated(all) };
  });

/** No VMs of these kinds hold `demand`, which has at least one pod of each group, for less. */
export function lowestPrice(kinds: readonly NodeKind[], groups: readonly PodGroup[], demand: Amounts): number {
  const resources = resourcesOf(groups);
  const priced = kinds.filter(({ sample }) => sample.offering.price !== undefined);
  const sizes = dropDominated(
    priced
      .flatMap((kind) =>
        sizesOf(kind, resources).all.map((size) => ({ ...size, cost: size.option.offering.price ?? 0 })),
      )
      .sort((a, b) => a.cost - b.cost),
  );
  const alone = groups.map(
    (group) => sizes.find(({ room }) => timesIn(room, vectorOf(group.demand, resources)) > 0)?.cost ?? 0,
  );
  return alone.reduce((a, b) => Math.max(a, b), lowerBound(sizes, vectorOf(demand, resources)));
}

/** The bins that are worth buying for `demand`, while the limits stay as they are. */
export class Bins {
  /** The limits that the bins draw on, by the index that the packer knows them by. */
  readonly budgets = new Map<Limit | Prepaid, number>();
  readonly #byKind = new Map<NodeKind, OptionBin[]>();
  /** More cores than a plan is likely to need. If it needs more, the next round looks again. */
  readonly #plenty: number;

  constructor(
    private readonly limits: Limits,
    private readonly resources: readonly string[],
    { cpu = 0, memory = 0 }: Amounts,
    private readonly prepaid: readonly Prepaid[],
  ) {
    this.#plenty = 1.5 * Math.max(cpu, memory / (2 * GIB)) + 64;
  }

  of(kind: NodeKind): readonly OptionBin[] {
    return getOrCreate(this.#byKind, kind, () => {
      const sizes = this.#sizesWithinLimits(kind);
      const prepaid = this.prepaid.flatMap((each) => this.#prepaidBins(kind, sizes, each));
      return [...sizes.map((size) => this.#binOf(kind, size)), ...prepaid];
    });
  }

  /** A reserved size is worth having even where another has more room for less. */
  #prepaidBins(kind: NodeKind, efficient: readonly Size[], prepaid: Prepaid): OptionBin[] {
    const { commitment, left } = prepaid;
    return (commitment.reservation ? sizesOf(kind, this.resources).all : efficient).flatMap((size) => {
      const whole = prepaid.usedBy(size.option);
      if (whole === 0 || this.limits.exceededBy(kind.pool, size.option)) return [];
      const [bin, used] = [this.#binOf(kind, size), Math.min(whole, left)];
      const cost = bin.cost * (1 - ((1 - PREPAID_SHARE) * used) / whole);
      return { ...bin, commitment, cost, uses: [...bin.uses, [this.#budgetOf(prepaid), used]] };
    });
  }

  #budgetOf(limit: Limit | Prepaid): number {
    return getOrCreate(this.budgets, limit, () => this.budgets.size);
  }

  /** Where a limit may run out, a more expensive size is still worth having if it takes less of that limit. */
  #sizesWithinLimits(kind: NodeKind): Size[] {
    const { all, efficient } = sizesOf(kind, this.resources);
    const isAffordable = ({ option }: Size) => !this.limits.exceededBy(kind.pool, option);
    const isScarce = ([{ resource, left }, amount]: Use) =>
      amount > 0 && resource !== "nodes" && (resource !== "cpu" || left < this.#plenty);
    const scarceUses = memoized(({ option }: Size) => this.limits.usesOf(kind.pool, option).filter(isScarce));
    if (efficient.every((size) => scarceUses(size).length === 0 && isAffordable(size))) return efficient;

    const quotaOf = (size: Size) => scarceUses(size).find(([{ reason }]) => reason === "Quota")?.[0];
    const takesNoMore = (a: Size, b: Size) =>
      scarceUses(a).every(
        ([limit, amount]) =>
          limit.reason === "Quota" || scarceUses(b).some((use) => use[0] === limit && use[1] >= amount),
      );
    return dropDominated(all.filter(isAffordable), (size, better) => {
      const quotas = [...new Set(better.filter((other) => takesNoMore(other, size)).map(quotaOf))];
      return (
        quotas.includes(quotaOf(size)) ||
        quotas.reduce((sum, quota) => sum + (quota?.left ?? Infinity), 0) >= this.#plenty
      );
    });
  }

  #binOf(kind: NodeKind, { option, cost, room }: Size): OptionBin {
    const uses = this.limits.usesOf(kind.pool, option);
    const [fewestNodes] = uses
      .map(([limit]) => limit)
      .filter(({ resource }) => resource === "nodes")
      .sort((a, b) => a.left - b.left);
    return {
      kind: kind.index,
      nodeKind: kind,
      option,
      cost: cost + NODE_CHARGE,
      room,
      uses: uses.map(([limit, amount]) => [this.#budgetOf(limit), amount]),
      nodeBudget: fewestNodes && this.#budgetOf(fewestNodes),
    };
  }
}

// Translates between pods and node options on one side, and the packer's items and bins on the other.

import { getOrCreate, groupBy, memoized } from "../util/collections.ts";
import type { NodeKind } from "./catalogue.ts";
import type { PodCounts } from "./domains.ts";
import type { Limit, Limits } from "./limits.ts";
import { costOf, type NodeOption } from "./node-options.ts";
import type { Order } from "./orders.ts";
import { pack } from "./packing/pack.ts";
import { type Bin, type Contents, type Item, timesIn, worthBuying } from "./packing/problem.ts";
import { lowerBound } from "./packing/unit-prices.ts";
import type { PodGroup } from "./pod-groups.ts";
import { type Amounts, addTo, amountIn } from "./requests.ts";
import type { Simulation } from "./simulation.ts";
import { lowestCount, type Spread } from "./topology.ts";

/** In US dollars an hour, for what a node costs beside its VM: a disk, addresses, a boot. Without it plans turn to tiny nodes. */
const NODE_CHARGE = 0.01;
/** For volumes without a limit. The packer needs a finite number. */
const UNLIMITED = 1e6;

interface OptionBin extends Bin {
  nodeKind: NodeKind;
  option: NodeOption;
}

/** A node that the packer would buy. */
export interface Proposal {
  kind: NodeKind;
  option: NodeOption;
  pods: [group: PodGroup, count: number][];
}

/** Whether a node of the kind may hold that much for those groups. */
export type Permit = (kind: NodeKind, groups: readonly PodGroup[], demand: Amounts) => boolean;

/** The zones of one size differ in nothing that is packed. */
const distinctSizes = memoized((options: readonly NodeOption[]) =>
  options.filter((option, index) => option.instanceType !== options[index - 1]?.instanceType),
);

function vectorsOf(groups: readonly PodGroup[]) {
  const resources = [...new Set(["cpu", "memory", ...groups.flatMap(({ demand }) => Object.keys(demand))])];
  const roomIn = (free: Amounts, resource: string) =>
    [amountIn(free, resource)].map((it) => (it === Infinity ? UNLIMITED : Math.max(it, 0)));
  return {
    sizeOf: (demand: Amounts) => resources.map((resource) => demand[resource] ?? 0),
    roomOf: ({ free }: NodeOption) => resources.flatMap((resource) => roomIn(free, resource)),
  };
}

/** No nodes of these kinds hold `demand` for less. */
export function lowestPrice(kinds: readonly NodeKind[], groups: readonly PodGroup[], demand: Amounts): number {
  const { sizeOf, roomOf } = vectorsOf(groups);
  const bins = kinds
    .flatMap(({ options }) => distinctSizes(options))
    .flatMap((it) =>
      it.offering.price === undefined ? [] : { kind: 0, cost: it.offering.price, room: roomOf(it), uses: [] },
    )
    .sort((a, b) => a.cost - b.cost);
  const useful = worthBuying(bins);
  const alone = groups.map((group) => useful.find(({ room }) => timesIn(room, sizeOf(group.demand)) > 0)?.cost ?? 0);
  return alone.reduce((a, b) => Math.max(a, b), lowerBound(useful, sizeOf(demand)));
}

/** For one round of buying, while the limits stay as they are. */
export class PackingModel {
  readonly #vectors: ReturnType<typeof vectorsOf>;
  readonly #total: Amounts;
  readonly #bins = new Map<NodeKind, OptionBin[]>();
  readonly #budgets: Limit[] = [];
  readonly #counters = new Map<PodCounts | string, number>();

  constructor(
    private readonly simulation: Simulation,
    private readonly limits: Limits,
    private readonly permit: Permit | undefined,
  ) {
    const groups = simulation.waitingGroups;
    this.#vectors = vectorsOf(groups);
    this.#total = groups.reduce((total, group) => addTo(total, group.demand, simulation.waiting(group).length), {});
  }

  /** Whether a node of the kind is within the limits and has room for one of the group's pods. */
  canHold(kind: NodeKind, group: PodGroup): boolean {
    const size = this.#vectors.sizeOf(group.demand);
    return (
      this.#binsOf(kind).some(({ room }) => timesIn(room, size) > 0) &&
      (this.permit?.(kind, [group], group.demand) ?? true)
    );
  }

  propose(orders: readonly Order[]): Proposal[] {
    const first = this.#pack(orders, 1);
    // The more nodes there are, the fewer pods of a hostname spread each of them may take.
    const spreads = orders.flatMap(({ group }) => this.#hostnameSpreads(group).map((spread) => ({ group, spread })));
    const isTighter = spreads.some(
      ({ group, spread }) => this.#capOf(group, spread, first.length) < this.#capOf(group, spread, 1),
    );
    return isTighter ? this.#pack(orders, first.length) : first;
  }

  #pack(orders: readonly Order[], nodes: number): Proposal[] {
    const described = orders.map((order) => ({ order, item: this.#itemOf(order, nodes), left: order.count }));
    // Pods of different workloads are the same to the packer if they have one size and no rule of their own.
    const keyOf = ({ item, order }: (typeof described)[number]) =>
      [
        item.size,
        [...item.kinds],
        [...item.toleratedKinds],
        item.counters,
        item.caps,
        this.permit && order.group.filter.id,
      ].join(";");
    const merged = [...groupBy(described, keyOf).values()];
    const items = merged.flatMap((all) =>
      all[0] ? { ...all[0].item, count: all.reduce((sum, { left }) => sum + left, 0) } : [],
    );
    const bins = [...new Set(orders.flatMap(({ kinds }) => kinds))]
      .flatMap((kind) => this.#binsOf(kind))
      .sort((a, b) => a.cost - b.cost || a.kind - b.kind);

    const permits = ({ nodeKind }: OptionBin, contents: Contents) => {
      const groups = [...contents.keys()].flatMap((index) => merged[index]?.map(({ order }) => order.group) ?? []);
      const demand = [...contents].reduce(
        (total, [index, count]) => addTo(total, merged[index]?.[0]?.order.group.demand ?? {}, count),
        {},
      );
      return this.permit?.(nodeKind, groups, demand) ?? true;
    };
    const budgets = this.#budgets.map(({ left }) => left);
    return pack({ items, bins, budgets, permits: this.permit && permits }).map(({ bin, contents }) => {
      const pods: Proposal["pods"] = [];
      for (const [index, count] of contents) {
        const members = merged[index] ?? [];
        for (let wanted = count, last = members.at(-1); wanted > 0 && last; last = members.at(-1)) {
          const taken = Math.min(last.left, wanted);
          pods.push([last.order.group, taken]);
          wanted -= taken;
          last.left -= taken;
          if (last.left === 0) members.pop();
        }
      }
      return { kind: bin.nodeKind, option: bin.option, pods };
    });
  }

  #itemOf({ group, count, kinds, tolerated }: Order, nodes: number): Item {
    const { antiAffinity, countedIn } = this.simulation.topology.rulesOf(group);
    const counterOf = (what: PodCounts | string) => getOrCreate(this.#counters, what, () => this.#counters.size);
    const onNode = (all: readonly PodCounts[]) => all.filter(({ domains }) => domains.isHostname);
    const ports = [...new Set(group.ports.map(({ port }) => counterOf(port)))];
    return {
      count,
      size: this.#vectors.sizeOf(group.demand),
      kinds: new Set(kinds.map(({ index }) => index)),
      toleratedKinds: new Set(tolerated.map(({ index }) => index)),
      counters: [...onNode(countedIn).map(counterOf), ...ports],
      caps: [
        ...onNode(antiAffinity).map((counts) => [counterOf(counts), Number(countedIn.includes(counts))] as const),
        ...this.#hostnameSpreads(group).map(
          (spread) => [counterOf(spread.counts), this.#capOf(group, spread, nodes)] as const,
        ),
        ...ports.map((port) => [port, 1] as const),
      ],
    };
  }

  #hostnameSpreads(group: PodGroup): Spread[] {
    return this.simulation.topology.rulesOf(group).spread.filter(({ counts }) => counts.domains.isHostname);
  }

  /** The most pods of a hostname spread on each of so many new nodes, given the emptiest node that there is already. */
  #capOf(group: PodGroup, spread: Spread, nodes: number): number {
    const { counts, maxSkew, minDomains, own } = spread;
    const evenShare = own ? Math.ceil(this.simulation.waiting(group).length / Math.max(nodes, minDomains)) : 0;
    const most = counts.domains.size > 0 ? lowestCount(spread) + maxSkew : Infinity;
    return Math.min(most, Math.max(evenShare, maxSkew));
  }

  #binsOf(kind: NodeKind): OptionBin[] {
    return getOrCreate(this.#bins, kind, () => {
      const budgetOf = (limit: Limit) =>
        this.#budgets.includes(limit) ? this.#budgets.indexOf(limit) : this.#budgets.push(limit) - 1;
      const affordable = distinctSizes(kind.options).filter((option) => !this.limits.exceededBy(kind.pool, option));
      const bins = affordable.map((option): OptionBin => {
        const uses = this.limits.usesOf(kind.pool, option);
        const [fewestNodes] = uses.filter(([{ resource }]) => resource === "nodes").sort(([a], [b]) => a.left - b.left);
        return {
          kind: kind.index,
          nodeKind: kind,
          option,
          cost: costOf(option) + NODE_CHARGE,
          room: this.#vectors.roomOf(option),
          uses: uses.map(([limit, amount]) => [budgetOf(limit), amount]),
          nodeBudget: fewestNodes && budgetOf(fewestNodes[0]),
        };
      });
      // More cores than any sensible plan for these pods would have.
      const { cpu = 0, memory = 0, pods = 0 } = this.#total;
      const plenty = 2 * (cpu + memory / 2 ** 31 + pods) + 128;
      const isScarce = (budget: number) =>
        this.#budgets[budget]?.resource !== "cpu" || this.#budgets[budget].left < plenty;
      return worthBuying(
        bins.sort((a, b) => a.cost - b.cost),
        isScarce,
      );
    });
  }
}

// Puts orders to the packer as items, and reads its bins back as nodes with pods.

import { getOrCreate, groupBy } from "../util/collections.ts";
import { Bins, type OptionBin, resourcesOf, vectorOf } from "./bins.ts";
import type { NodeKind } from "./catalogue.ts";
import type { PodCounts } from "./domains.ts";
import type { Limits } from "./limits.ts";
import type { NodeOption } from "./node-options.ts";
import type { Order } from "./orders.ts";
import { pack } from "./packing/pack.ts";
import { type Contents, type Item, timesIn } from "./packing/problem.ts";
import type { PodGroup } from "./pod-groups.ts";
import { type Amounts, addTo } from "./requests.ts";
import type { Simulation } from "./simulation.ts";
import { lowestCount, type Spread } from "./topology.ts";

/** A node that the packer would buy. */
export interface Proposal {
  kind: NodeKind;
  option: NodeOption;
  pods: [group: PodGroup, count: number][];
}

/** Whether a node of the kind may hold that much for those groups. */
export type Permit = (kind: NodeKind, groups: readonly PodGroup[], demand: Amounts) => boolean;

/** An order, and how many of its pods no proposed node has taken yet. */
interface OpenOrder {
  group: PodGroup;
  item: Item;
  left: number;
}

/** Takes so many pods out of the orders that make up one item. */
function take(orders: OpenOrder[], count: number): Proposal["pods"] {
  const pods: Proposal["pods"] = [];
  for (let wanted = count, last = orders.at(-1); wanted > 0 && last; last = orders.at(-1)) {
    const taken = Math.min(last.left, wanted);
    pods.push([last.group, taken]);
    wanted -= taken;
    last.left -= taken;
    if (last.left === 0) orders.pop();
  }
  return pods;
}

/** For one round of buying, while the limits stay as they are. */
export class Proposer {
  readonly #resources: readonly string[];
  readonly #bins: Bins;
  readonly #counters = new Map<PodCounts | string, number>();

  constructor(
    private readonly simulation: Simulation,
    limits: Limits,
    private readonly permit: Permit | undefined,
  ) {
    const groups = simulation.waitingGroups;
    const demand = groups.reduce((total, group) => addTo(total, group.demand, simulation.waiting(group).length), {});
    this.#resources = resourcesOf(groups);
    this.#bins = new Bins(limits, this.#resources, demand);
  }

  /** Whether a node of the kind is within the limits and has room for one of the group's pods. */
  canHold(kind: NodeKind, group: PodGroup): boolean {
    const size = vectorOf(group.demand, this.#resources);
    return (
      this.#bins.of(kind).some(({ room }) => timesIn(room, size) > 0) &&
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
    const open = orders.map((order) => ({ group: order.group, item: this.#itemOf(order, nodes), left: order.count }));
    // Pods of different workloads are the same to the packer if they have one size and no rule of their own.
    const keyOf = ({ group, item: { size, kinds, toleratedKinds, counters, caps } }: OpenOrder) =>
      [size, [...kinds], [...toleratedKinds], counters, caps, this.permit && group.filter.id].join(";");
    const merged = [...groupBy(open, keyOf).values()];
    const items = merged.flatMap((all) =>
      all[0] ? { ...all[0].item, count: all.reduce((sum, { left }) => sum + left, 0) } : [],
    );
    const bins = [...new Set(orders.flatMap(({ kinds }) => kinds))]
      .flatMap((kind) => this.#bins.of(kind))
      .sort((a, b) => a.cost - b.cost || a.kind - b.kind);

    const permits = ({ nodeKind }: OptionBin, contents: Contents) => {
      const groups = [...contents.keys()].flatMap((index) => merged[index]?.map(({ group }) => group) ?? []);
      const demand = [...contents].reduce(
        (total, [index, count]) => addTo(total, merged[index]?.[0]?.group.demand ?? {}, count),
        {},
      );
      return this.permit?.(nodeKind, groups, demand) ?? true;
    };
    const budgets = [...this.#bins.budgets.keys()].map(({ left }) => left);
    return pack({ items, bins, budgets, permits: this.permit && permits }).map(({ bin, contents }) => ({
      kind: bin.nodeKind,
      option: bin.option,
      pods: [...contents].flatMap(([index, count]) => take(merged[index] ?? [], count)),
    }));
  }

  #itemOf({ group, count, kinds, tolerated }: Order, nodes: number): Item {
    const { antiAffinity, countedIn } = this.simulation.topology.rulesOf(group);
    const counterOf = (what: PodCounts | string) => getOrCreate(this.#counters, what, () => this.#counters.size);
    const onNode = (all: readonly PodCounts[]) => all.filter(({ domains }) => domains.isHostname);
    const ports = [...new Set(group.ports.map(({ port }) => counterOf(port)))];
    return {
      count,
      size: vectorOf(group.demand, this.#resources),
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
}

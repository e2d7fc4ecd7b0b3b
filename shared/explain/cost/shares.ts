// Who pays for the nodes. Each node's price is divided among its pods by what they request, and the rest is idle.

import type { Node, NodeClaim, Pod } from "../../api/objects.ts";
import { ownerKeyOf, pathOf } from "../../api/pods.ts";
import { GIB } from "../../api/quantity.ts";
import { type ClusterState, isClaim, poolNameOf } from "../../model/cluster-state.ts";
import { unmanagedNodes } from "../../model/prices.ts";
import type { World } from "../../model/world.ts";
import { roundedSaving } from "../../planner/consolidation/cost.ts";
import { amountsOf } from "../../scheduling/allocatable.ts";
import { typicalPrice } from "../../scheduling/node-options.ts";
import { billIn } from "../../scheduling/prices.ts";
import { type Amounts, podRequests } from "../../scheduling/requests.ts";
import { getOrCreate, memoized, sum } from "../../util/collections.ts";
import { ownValue } from "../../util/json.ts";

export const IDLE = "(idle)";
export const UNUSED = "(unused commitments)";
export const NO_POOL = "(no NodePool)";
const NO_LABEL = "(none)";

export type Grouping = "namespace" | "workload" | "node" | `label:${string}`;

export interface Share {
  name: string;
  pods: number;
  hourlyPrice: number;
  diskHourlyPrice: number;
}

/** A drain can last for ever, and its VM is billed until it is deleted. */
export const isBilled = (state: ClusterState, claim: NodeClaim): boolean =>
  !state.isLeaving(claim) || claim.status?.providerID !== undefined;

/** Of every node, those without a NodeClaim included. */
export const clusterBill = memoized((world: World) => {
  const { state } = world;
  return billIn(world, [...state.claims.filter((claim) => isBilled(state, claim)), ...unmanagedNodes(state)]);
});

const linesIn = memoized((world: World) => new Map(clusterBill(world).lines.map((line) => [line.object, line])));

/** Their part of the cluster's bill. A price is null if one of them has none. */
export function billedFor(world: World, nodes: readonly (NodeClaim | Node)[]) {
  const lines = nodes.flatMap((node) => linesIn(world).get(node) ?? []);
  const total = (of: (line: (typeof lines)[number]) => number) => roundedSaving(sum(lines, of)) ?? null;
  return {
    nodes: nodes.length,
    hourlyPrice: total(({ hourlyPrice }) => hourlyPrice),
    listHourlyPrice: total(({ vm }) => vm.listPrice ?? NaN),
    diskHourlyPrice: total(({ vm }) => vm.diskPrice),
  };
}

const worthOf = (amounts: Amounts): number =>
  typicalPrice(
    amounts.cpu ?? 0,
    (amounts.memory ?? 0) / GIB,
    sum(Object.entries(amounts), ([name, amount]) => (name.endsWith("/gpu") ? amount : 0)),
  );

function nameIn(state: ClusterState, by: Grouping, pod: Pod): string {
  const { namespace = "", labels } = pod.metadata;
  if (by === "namespace") return namespace;
  if (by === "workload") return pathOf(ownerKeyOf(pod));
  if (by === "node") return pod.spec?.nodeName ?? "";
  const key = by.slice("label:".length);
  return (ownValue(labels, key) ?? ownValue(state.namespaces.get(namespace)?.metadata.labels, key)) || NO_LABEL;
}

/**
 * The most expensive first, and then what no pod pays for. With `namespace` or `poolNames`, only their part.
 * A node without a price is in no row.
 */
export function sharesOf(
  world: World,
  by: Grouping,
  { namespace, poolNames = [] }: { namespace?: string; poolNames?: readonly string[] } = {},
): { items: Share[]; unpriced: (NodeClaim | Node)[]; nodes: number } {
  const [{ state }, bill] = [world, clusterBill(world)];
  const lines = bill.lines.filter(
    ({ object }) => poolNames.length === 0 || poolNames.includes(poolNameOf(object) ?? ""),
  );
  const empty = (name: string): Share => ({ name, pods: 0, hourlyPrice: 0, diskHourlyPrice: 0 });
  const [rows, idle] = [new Map<string, Share>(), empty(IDLE)];
  for (const { object, vm, hourlyPrice } of lines.filter((line) => !Number.isNaN(line.hourlyPrice))) {
    const charge = (row: Share, share: number) => {
      row.hourlyPrice += share * hourlyPrice;
      row.diskHourlyPrice += share * vm.diskPrice;
    };
    const node = isClaim(object) ? state.nodeOf(object) : object;
    const pods = state.podsOn(node).map((pod) => ({ pod, worth: worthOf(podRequests(pod)) }));
    const requested = sum(pods, ({ worth }) => worth);
    // Pods can request more than the node has left to allocate, as when a GPU has failed.
    const whole = Math.max(worthOf(amountsOf(node?.status?.allocatable ?? {})), requested) || 1;
    charge(idle, 1 - requested / whole);
    for (const { pod, worth } of pods) {
      if (namespace !== undefined && pod.metadata.namespace !== namespace) continue;
      const name = nameIn(state, by, pod);
      const row = getOrCreate(rows, name, () => empty(name));
      row.pods++;
      charge(row, worth / whole);
    }
  }
  const unused = poolNames.length === 0 && bill.unusedHourlyPrice > 0;
  const nobodys = [idle, ...(unused ? [{ ...empty(UNUSED), hourlyPrice: bill.unusedHourlyPrice }] : [])];
  const paying = [...rows.values()].sort((a, b) => b.hourlyPrice - a.hourlyPrice || a.name.localeCompare(b.name));
  return {
    items: namespace === undefined ? [...paying, ...nobodys] : paying,
    unpriced: lines.flatMap(({ object, hourlyPrice }) => (Number.isNaN(hourlyPrice) ? [object] : [])),
    nodes: lines.length,
  };
}

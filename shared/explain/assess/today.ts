// What a cluster's agent pools cost today.

import { Label } from "../../api/names.ts";
import type { Node } from "../../api/objects.ts";
import { keyOf, namesOf } from "../../api/objects.ts";
import type { ClusterState } from "../../model/cluster-state.ts";
import { isSpot } from "../../model/cluster-state.ts";
import { SCHEDULING_KINDS, unknownKinds } from "../../model/kinds.ts";
import { tariffIn } from "../../model/prices.ts";
import type { World } from "../../model/world.ts";
import { roundedSaving } from "../../planner/consolidation/cost.ts";
import { requestedPercents } from "../../planner/utilization.ts";
import { billIn } from "../../scheduling/prices.ts";
import { memoized, sum } from "../../util/collections.ts";
import { someOf } from "../../util/words.ts";
import { agentPoolsOf, valuesOf, zonesOf } from "./agent-pools.ts";

/** In US dollars an hour. Null where it is not known. */
export type Price = number | null;

export interface AgentPoolItem {
  agentPool: string;
  nodes: number;
  sizes: string[];
  zones: string[];
  spotPercent: number;
  requestedPercent: { cpu: number; memory: number };
  hourlyPrice: Price;
  /** Why it stays as it is. */
  stays: string | null;
}

/** Windows costs more than the Linux prices that are read. */
const priceOf = (world: World, node: Node): number | undefined =>
  node.metadata.labels?.[Label.os] === "windows" ? undefined : tariffOf(world).vmOf(node).price;

const tariffOf = memoized((world: World) => tariffIn(world));

/** Of a cluster with just these nodes, unused commitments included. With `part`, only what those of them pay. */
function totalOf(world: World, nodes: readonly Node[], part?: readonly Node[]): Price {
  if ((part ?? nodes).some((node) => priceOf(world, node) === undefined)) return null;
  const { lines, hourlyPrice } = billIn({ ...world, state: world.state.with({ nodes, claims: [] }) }, nodes);
  const own = new Set<object>(part);
  return (
    roundedSaving(part ? sum(lines, (line) => (own.has(line.object) ? line.hourlyPrice : 0)) : hourlyPrice) ?? null
  );
}

export function percentsOf(state: ClusterState, nodes: readonly Node[]) {
  const percents = requestedPercents(state, nodes);
  return { cpu: Math.round(percents.get("cpu") ?? 0), memory: Math.round(percents.get("memory") ?? 0) };
}

/** The nodes that stay and have no price are left out of every total. */
export const billing = memoized((world: World) => {
  const staying = agentPoolsOf(world.state).flatMap(({ nodes, stays }) => (stays ? nodes : []));
  const unpriced = new Set(namesOf(staying.filter((node) => priceOf(world, node) === undefined)));
  const billOf = (nodes: readonly Node[]): Price => {
    const priced = nodes.filter((node) => !unpriced.has(keyOf(node)));
    return priced.length === 0 && nodes.length > 0 ? null : totalOf(world, priced);
  };
  return { unpriced, billOf };
});

/** The cluster as it is. */
export function today(world: World): { items: AgentPoolItem[]; hourlyPrice: Price; warnings: string[] } {
  const { state, market } = world;
  const [pools, { unpriced, billOf }] = [agentPoolsOf(state), billing(world)];
  const items = pools.map(({ name, nodes, stays = null }) => ({
    agentPool: name,
    nodes: nodes.length,
    sizes: valuesOf(nodes, Label.instanceType),
    zones: zonesOf(nodes),
    spotPercent: Math.round((100 * nodes.filter(isSpot).length) / nodes.length),
    requestedPercent: percentsOf(state, nodes),
    hourlyPrice: totalOf(world, [...state.nodes.values()], nodes),
    stays,
  }));
  const gapsOf = (applies: (node: Node) => boolean, effect: string) => {
    const names = pools.filter(({ nodes }) => market !== "unknown" && nodes.some(applies)).map(({ name }) => name);
    return names.length > 0 ? [`there is no price for the nodes of ${someOf(names)}, so ${effect}`] : [];
  };
  const warnings = [
    ...unknownKinds(state, SCHEDULING_KINDS),
    ...gapsOf((node) => unpriced.has(keyOf(node)), "every total leaves them out"),
    ...gapsOf((node) => !unpriced.has(keyOf(node)) && priceOf(world, node) === undefined, "today's total is not known"),
  ];
  return { items, hourlyPrice: billOf([...state.nodes.values()]), warnings };
}

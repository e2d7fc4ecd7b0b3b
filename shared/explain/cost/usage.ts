// What Nodes offer, what pods ask for and what NodePools hold, as the metrics report them.

import type { Node, NodePool, Pod } from "../../api/objects.ts";
import type { World } from "../../model/world.ts";
import {
  type Amounts,
  addTo,
  parseAmounts,
  podRequests,
  specRequests,
  subtractFrom,
} from "../../scheduling/requests.ts";
import { memoized } from "../../util/collections.ts";
import { billedFor } from "./shares.ts";

type Containers = NonNullable<Pod["spec"]>["containers"];

/** The replicas of a workload share one list of containers. */
const withLimitsOnly = memoized(
  (containers: Containers): Containers =>
    containers.map((each) => ({ ...each, resources: { limits: each.resources?.limits } })),
);

const podLimits = ({ spec }: Pod): Amounts =>
  specRequests(
    spec && {
      containers: withLimitsOnly(spec.containers),
      initContainers: spec.initContainers && withLimitsOnly(spec.initContainers),
    },
  );

const totalOf = <T>(objects: readonly T[], read: (object: T) => Amounts): Amounts =>
  objects.reduce<Record<string, number>>((total, object) => addTo(total, read(object)), {});

export const requestsOf = (pods: readonly Pod[]): Amounts => totalOf(pods, podRequests);
export const limitsOf = (pods: readonly Pod[]): Amounts => totalOf(pods, podLimits);

export const allocatableOf = (node: Node): Amounts => parseAmounts(node.status?.allocatable);
export const overheadOf = (node: Node): Amounts =>
  subtractFrom(parseAmounts(node.status?.capacity), allocatableOf(node));

export function percentRequested(nodes: readonly Node[], pods: readonly Pod[]): Amounts {
  const requested = requestsOf(pods);
  const offered = Object.entries(totalOf(nodes, allocatableOf)).filter(([, amount]) => amount > 0);
  return Object.fromEntries(offered.map(([name, amount]) => [name, (100 * (requested[name] ?? 0)) / amount]));
}

export const usageOf = (pool: NodePool): Amounts => parseAmounts(pool.status?.resources);
export const poolLimitsOf = (pool: NodePool): Amounts => parseAmounts(pool.spec.limits);

/** Of a NodePool's VMs in US dollars an hour, or NaN if one is unknown. */
export function launchedPrice(world: World, pool: NodePool): number {
  const launched = world.state.claimsOf(pool).filter(({ status }) => status?.providerID);
  return billedFor(world, launched).hourlyPrice ?? Number.NaN;
}

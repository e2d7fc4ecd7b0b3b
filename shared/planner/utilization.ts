// How much of what nodes can allocate is requested.
import type { Node, NodePool } from "../api/objects.ts";
import type { ClusterState } from "../model/cluster-state.ts";
import { amountsOf } from "../scheduling/allocatable.ts";
import { freeResources } from "../scheduling/existing-nodes.ts";
import { addTo } from "../scheduling/requests.ts";
import { memoized } from "../util/collections.ts";
import type { Candidate } from "./consolidation/types.ts";

/** The resource of which the node and its pool both have least left. Elsewhere in the pool there may be use for the rest. */
export function fullestResource(state: ClusterState, node: Node, pool: NodePool): Candidate["fullest"] {
  const ofPool = poolRequests(state)(pool);
  const fullest = { resource: "cpu", percent: 0, poolPercent: 0 };
  for (const [resource, percent] of requestedPercents(state, [node])) {
    const poolPercent = ofPool.get(resource) ?? 0;
    const isFuller = Math.min(percent, poolPercent) > Math.min(fullest.percent, fullest.poolPercent);
    if (isFuller) Object.assign(fullest, { resource, percent, poolPercent });
  }
  return fullest;
}

/** Of the pool's scarcest resource. */
export const percentRequested = (state: ClusterState, pool: NodePool): number =>
  Math.max(0, ...poolRequests(state)(pool).values());

const poolRequests = memoized((state: ClusterState) =>
  memoized((pool: NodePool) => {
    const claims = state.claimsOf(pool).filter((claim) => !state.isLeaving(claim));
    return requestedPercents(
      state,
      claims.flatMap((claim) => state.nodeOf(claim) ?? []),
    );
  }),
);

export function requestedPercents(
  state: ClusterState,
  nodes: readonly Node[],
  freeOn: typeof freeResources = freeResources,
): Map<string, number> {
  const allocatable = nodes.reduce(
    (total, { status }) => addTo(total, amountsOf(status?.allocatable ?? {})),
    {} as Record<string, number>,
  );
  const free = nodes.reduce((total, node) => addTo(total, freeOn(state, node)), {} as Record<string, number>);
  const present = Object.entries(allocatable).filter(([, amount]) => amount > 0);
  return new Map(present.map(([resource, amount]) => [resource, 100 * (1 - (free[resource] ?? amount) / amount)]));
}

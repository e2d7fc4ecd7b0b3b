// Which nodes consolidation may consider, and what keeps each of the others. Nothing here simulates a move.

import { isTrue } from "../../api/conditions.ts";
import { CONSOLIDATION_TAINT } from "../../api/names.ts";
import { isHealthy } from "../../api/node-health.ts";
import type { NodeClaim, NodePool } from "../../api/objects.ts";
import { keyOf, type Node, type Pod } from "../../api/objects.ts";
import type { Blocker } from "../../model/blocker.ts";
import { type ClusterState, replacedBy } from "../../model/cluster-state.ts";
import { countByWorkload, movablePods } from "../../model/pods.ts";
import { isAwaitingPods } from "../../scheduling/nominations.ts";
import { claimCost } from "../../scheduling/prices.ts";
import { timestamp } from "../../util/clock.ts";
import { someOf } from "../../util/words.ts";
import { nodeBlockers } from "../blockers.ts";
import { keptByPodLoss } from "../pod-loss.ts";
import { fullestResource } from "../utilization.ts";
import { daemonSetsLackingRoom } from "./daemon-sets.ts";
import { activeHold, type Hold, hasHolds } from "./recent-moves.ts";
import { consolidatableAt, consolidateAfter, consolidationPolicyOf, isConsolidating, leadOf } from "./timer.ts";
import type { Candidate, ConsolidationMove, ConsolidationRequest } from "./types.ts";

/** A node is `early` if only its `consolidateAfter` keeps it. */
export type Eligibility =
  { kept: Blocker[]; early?: Candidate } | { cause: ConsolidationMove["cause"]; candidate: Candidate };

export const isMarkedForLater = ({ spec }: Node): boolean =>
  spec?.taints?.some(({ key }) => key === CONSOLIDATION_TAINT.key) ?? false;

/** `nominated` has, by Node, a pod that is on its way there. */
export function eligibilityOf(
  { state, offerings, now, leadMs = 0 }: ConsolidationRequest,
  claim: NodeClaim,
  pool: NodePool,
  nominated: ReadonlyMap<string, Pod>,
): Eligibility {
  const node = state.nodeOf(claim);
  const { name } = claim.metadata;
  if (state.isLeaving(claim)) return { kept: [{ reason: "Leaving", message: "is being removed already" }] };
  if (pool.spec.replicas !== undefined)
    return { kept: [keptByPool(pool, "StaticNodePool", "has a fixed number of replicas")] };

  const pods = movablePods(state, node);
  // Upstream replaces no node for the sake of a DaemonSet, and remembers no move that went wrong.
  const lacking = node && state.isStandalone ? daemonSetsLackingRoom(state, node) : [];
  const needsRoom = lacking.length > 0 && !lacking.some(({ isHopeless }) => isHopeless);
  const cause = pods.length === 0 ? "Empty" : needsRoom ? "DaemonSetRoom" : "Underutilized";
  const daemonSets = cause === "DaemonSetRoom" ? lacking.map(({ daemonSet }) => keyOf(daemonSet)) : [];
  const price = claimCost(state, offerings, claim) ?? NaN;
  const holds = state.isStandalone ? holdsOn(pool, name, cause === "Underutilized" ? pods : [], daemonSets, now) : [];
  const kept = [
    ...keptByPolicy(claim, pool, cause, now + leadOf(pool, leadMs)),
    ...keptByBlockers(state, claim, node, now),
    ...keptByPodLoss(state, node),
    ...keptByNomination(state, claim, nominated.get(node?.metadata.name ?? ""), now),
    ...holds.filter(({ upToSaving }) => !(price > upToSaving)).map(({ blocker }) => blocker),
  ];
  if (cause === "Underutilized" && Number.isNaN(price)) {
    kept.push({ reason: "UnknownPrice", message: "its price is not known, so no saving can be shown" });
  }
  if (!node || kept.some(({ reason }) => reason !== "ConsolidateAfter")) return { kept };
  const candidate = { name, claim, node, pool, pods, price, holds, fullest: fullestResource(state, node, pool) };
  return kept.length > 0 ? { kept, early: candidate } : { cause, candidate };
}

const keptByPool = ({ metadata: { name } }: NodePool, reason: Blocker["reason"], clause: string): Blocker => ({
  reason,
  message: `NodePool "${name}" ${clause}`,
  object: { kind: "NodePool", name },
});

function keptByPolicy(claim: NodeClaim, pool: NodePool, cause: ConsolidationMove["cause"], now: number): Blocker[] {
  if (!isConsolidating(pool))
    return [
      keptByPool(pool, "Disabled", `has consolidation disabled, as consolidateAfter is ${consolidateAfter(pool)}`),
    ];
  if (cause !== "Empty" && consolidationPolicyOf(pool) === "WhenEmpty") {
    return [keptByPool(pool, "Policy", "has consolidation policy WhenEmpty, but node is not empty")];
  }
  const at = consolidatableAt(claim, pool);
  if (at <= now || !Number.isFinite(at)) return [];
  const clause = `waits ${consolidateAfter(pool)} after a pod is added or removed, which here is until ${timestamp(at)}`;
  return [keptByPool(pool, "ConsolidateAfter", clause)];
}

function keptByBlockers(state: ClusterState, claim: NodeClaim, node: Node | undefined, now: number): Blocker[] {
  const found = nodeBlockers(state, claim, "Underutilized", now);
  // What such a node says of its pods is stale, and when all nodes are like it the fault is not theirs.
  if (state.isInitialized(claim) && !isHealthy(node))
    found.push({ reason: "Blocked", message: isTrue(node, "Ready") ? "node is unhealthy" : "node is not Ready" });
  return found;
}

function keptByNomination(state: ClusterState, claim: NodeClaim, pod: Pod | undefined, now: number): Blocker[] {
  const replaced = replacedBy(claim).filter((name) => state.claim(name));
  if (replaced.length > 0) return [{ reason: "Nominated", message: `is to take the pods of ${someOf(replaced, 3)}` }];
  if (pod) {
    const message = `is nominated for pod ${keyOf(pod)}, which needs a node`;
    return [{ reason: "Nominated", message, object: { kind: "Pod", name: keyOf(pod) } }];
  }
  const isAwaiting = isAwaitingPods(state, claim, now);
  return isAwaiting ? [{ reason: "Nominated", message: "waits for the pods that it was bought for" }] : [];
}

function holdsOn(
  pool: NodePool,
  claimName: string,
  pods: readonly Pod[],
  daemonSets: string[],
  now: number,
): Candidate["holds"] {
  if (!hasHolds(pool)) return [];
  const kept = (what: string, hold: Hold | undefined): Candidate["holds"] => {
    if (!hold) return [];
    const message = `${what} is left alone until ${hold.until}, because ${hold.because}`;
    return [{ blocker: { reason: "BackingOff", message }, upToSaving: hold.upToSaving ?? Infinity }];
  };
  return [
    ...kept("it", activeHold(pool, "nodeclaim", claimName, now)),
    ...[...countByWorkload(pods).keys()].flatMap((name) => kept(name, activeHold(pool, "workload", name, now))),
    ...daemonSets.flatMap((name) => kept(`the lack of room for ${name}`, activeHold(pool, "daemonset", name, now))),
  ];
}

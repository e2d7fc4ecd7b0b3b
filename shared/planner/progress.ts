// The next step of a disruption that is under way.

import { findCondition, initializedAt, isTrue, transitionOf } from "../api/conditions.ts";
import { DISRUPTED_TAINT } from "../api/names.ts";
import { failsHealthCheck, isHealthy, unhealthySince } from "../api/node-health.ts";
import type { NodeClaim } from "../api/objects.ts";
import { createdAt, isDeleting, keyOf } from "../api/objects.ts";
import type { Blocker } from "../model/blocker.ts";
import { blockedBy } from "../model/blocker.ts";
import type { ClusterState } from "../model/cluster-state.ts";
import { HOUR, parseTime, SECOND, timestamp } from "../util/clock.ts";
import { groupBy, memoized } from "../util/collections.ts";
import { findTaint } from "./actions.ts";
import { nodeBlockers, overridesPods } from "./blockers.ts";
import { budgetBlockerOf, budgetReasonOf } from "./budgets/allowance.ts";
import { type Disruption, disruptionsOf, hasBegun, isConsolidation, recordOn, rollsOldFirst } from "./disruptions.ts";
import { hasDrifted } from "./drift/claim-drift.ts";
import { whyNotWorking } from "./launch-backoff.ts";
import { neededAgain } from "./needed-again.ts";
import { launchBlocker, placementBlocker, podsToMove, storedPlacementBlocker } from "./placement.ts";
import type { Planning } from "./planning.ts";
import { keptByPodLoss } from "./pod-loss.ts";
import type { Removal } from "./removal.ts";
import { isStatic } from "./replicas.ts";
import { startSurges, surgeBackoff, surgesOn } from "./surge.ts";

/** A paused roll pays for an unused replacement this long. Most blockers pass sooner, and the others may last for weeks. */
const UNUSED_FOR_MS = HOUR;

export type DisruptionStep = { disruption: Disruption; blockers: Blocker[] } & (
  | { action: "wait"; until?: number }
  | { action: "mark" }
  /** Single replicas get their successors while the disruption can still be called off. */
  | { action: "surge" }
  /** `deadline` is for the drain. */
  | { action: "finish"; deadline?: string }
  /** The Nodes lose their taint until the blockers are gone. */
  | { action: "pause" }
  /** `why` is what the replacements are removed for. `keep` are those that pods have come to rely on. */
  | { action: "callOff"; why: Removal; keep: NodeClaim[] }
);

/** `going` are the claims that earlier steps of this plan delete. */
export function nextStep(
  planning: Planning,
  disruption: Disruption,
  going: ReadonlySet<NodeClaim>,
  simulates: boolean,
): DisruptionStep {
  const { state, now } = planning;
  const { record, claims, replacements, isForeign } = disruption;
  const isRepair = record.cause === "Unhealthy";
  // A pod that consolidation must spare may have come since the move was chosen.
  const losses = (claim: NodeClaim) => (isConsolidation(record.cause) ? keptByPodLoss(state, state.nodeOf(claim)) : []);
  const onNodes = isRepair
    ? []
    : claims.flatMap((claim) => [...nodeBlockers(state, claim, record.cause, now), ...losses(claim)]);
  const callOff = (why: Removal): DisruptionStep => ({
    disruption,
    action: "callOff",
    why,
    keep: inUse(state, disruption),
    blockers: [],
  });
  // Upstream asks no budget again, and pods hold only its drain. With upstream gone, nobody is left to finish.
  if (isForeign && !state.isStandalone) return { disruption, action: "wait", blockers: onNodes };
  const why = isForeign ? calledOff("another Karpenter began it") : whyCallOff(planning, disruption);
  if (why) return callOff(why);
  const waiting = simulates && neededAgain(planning).get(disruption);
  if (waiting) return callOff(calledOff(`pod ${keyOf(waiting)} needs its room`));

  const starting = replacements.filter((claim) => !state.isWorking(claim));
  const blockers = isRepair ? [] : [...budgetBlockers(planning, disruption, going), ...onNodes];
  // These also keep the roll from beginning again, so no other replacement is bought until they are gone.
  const givesUpAt = blockers[0] && starting.length === 0 ? lastsUntil(state, disruption) : undefined;
  if (givesUpAt && now >= givesUpAt)
    return callOff(calledOff(`its replacement has been unused for an hour, and ${blockers[0]?.message}`));
  if (blockers.length === 0 && starting.length === 0)
    blockers.push(...podsWithoutPlace(planning, disruption, going, simulates));
  // Once its first node is draining, the pods and PDBs that the move itself unsettles are no reason to give it up.
  if (blockers[0] && isConsolidation(record.cause) && !hasBegun(disruption))
    return callOff(calledOff(blockers[0].message));

  blockers.push(...starting.flatMap((claim) => stuck(state, claim) ?? []));
  // A wait may last for days, and with the taint the node would get no new DaemonSet pod in all that time.
  if (blockers.length > 0 && claims.every(isChosen)) {
    const isTainted = claims.some((claim) => taintOf(state, claim));
    return isTainted
      ? { disruption, action: "pause", blockers }
      : { disruption, action: "wait", blockers, until: givesUpAt };
  }
  if (!claims.every((claim) => isChosen(claim) && !needsTaint(state, claim)))
    return { disruption, action: "mark", blockers };
  const until = Math.max(...claims.map((claim) => settlesAt(planning, claim)));
  if (starting.length > 0 || !(now >= until)) return { disruption, action: "wait", blockers, until };
  const surging = isRepair
    ? []
    : claims.filter((it) => surgesOn(state, it, now).length > 0 && !surgeBackoff(state, it, now));
  if (surging.length > 0) {
    const hasStarted = surging.every((claim) => taintOf(state, claim) && startSurges(state, claim, now).length === 0);
    return { disruption, action: hasStarted ? "wait" : "surge", blockers };
  }
  const deadline = isRepair ? timestamp(now + planning.policy.repairDrainMs) : undefined;
  return { disruption, action: "finish", deadline, blockers };
}

/** Undefined if the wait costs nothing, or has a deadline for which the replacements are needed, as an expiry does. */
function lastsUntil(state: ClusterState, disruption: Disruption): number | undefined {
  const { record, replacements } = disruption;
  const isUnused = inUse(state, disruption).length < replacements.length;
  if (record.cause !== "Drifted" || hasBegun(disruption) || !isUnused) return undefined;
  return Math.max(...replacements.map((claim) => initializedAt(claim) ?? Infinity)) + UNUSED_FOR_MS;
}

const taintOf = (state: ClusterState, claim: NodeClaim) => findTaint(state.nodeOf(claim), DISRUPTED_TAINT);

/** In a pool with `replicas` a node stays open until its drain, as nothing else would make up for its room. */
export function needsTaint(state: ClusterState, claim: NodeClaim): boolean {
  const [pool, node] = [state.poolOf(claim), state.nodeOf(claim)];
  if (!pool || !node || isStatic(pool)) return false;
  return !taintOf(state, claim);
}

const isChosen = (claim: NodeClaim) => isTrue(claim, "DisruptionReason") && recordOn(claim) !== undefined;

/** A scheduler that has not yet seen the taint may still bind a pod, and that pod may forbid the move. */
function settlesAt({ state, policy }: Planning, claim: NodeClaim): number {
  const pool = state.poolOf(claim);
  if (pool && isStatic(pool)) return 0;
  // Both times are rounded down to a second. After a pause the taint's is the later one.
  const markedAt = Math.max(transitionOf(claim, "DisruptionReason"), parseTime(taintOf(state, claim)?.timeAdded) || 0);
  return markedAt + SECOND + policy.terminationPollMs;
}

const calledOff = (why: string): Removal => ({ cause: "RollCalledOff", message: `called off: ${why}` });

function whyCallOff(planning: Planning, { record, claims, replacements }: Disruption): Removal | undefined {
  const { state, now, policy } = planning;
  const lost = record.replacements.find((name) => !replacements.some(({ metadata }) => metadata.name === name));
  if (lost) return calledOff(`its replacement ${lost} is gone`);

  for (const claim of claims) {
    const [{ name }, pool, nodeClass] = [claim.metadata, state.poolOf(claim), state.classOf(claim)];
    if (!pool || isDeleting(pool)) return calledOff(`the NodePool of ${name} is gone`);
    if (!nodeClass || isDeleting(nodeClass)) return calledOff(`AKSNodeClass ${state.classNameOf(claim)} is gone`);
    if (record.cause === "Drifted" && !hasDrifted(state, claim)) return calledOff(`${name} is no longer drifted`);
    if (
      record.cause === "Unhealthy" &&
      (isHealthy(state.nodeOf(claim)) || planning.forced.get(claim)?.blockers.length)
    ) {
      return calledOff(`${name} has recovered, or repair has stopped`);
    }
    if (record.cause !== "Unhealthy" && planning.dueReplacement(claim)) return calledOff(`${name} is repaired instead`);
    const noSuccessor = record.cause !== "Unhealthy" && surgeBackoff(state, claim, now);
    if (noSuccessor && !overridesPods(claim, record.cause)) return calledOff(noSuccessor.message);
    if (record.cause === "Empty" && podsToMove(state, [claim]).length > 0)
      return calledOff(`${name} is no longer empty`);
    const { consolidateAfter, consolidationPolicy } = pool.spec.disruption ?? {};
    const forbids = consolidateAfter === "Never" || (consolidationPolicy === "WhenEmpty" && record.cause !== "Empty");
    if (forbids && isConsolidation(record.cause)) return calledOff("its NodePool no longer allows it");
  }
  for (const claim of replacements) {
    const { name } = claim.metadata;
    // Waiting for capacity would keep a good node tainted, for no more than a saving.
    if (isConsolidation(record.cause) && findCondition(claim, "Launched")?.reason === "InsufficientCapacity") {
      return calledOff(`its replacement ${name} cannot launch (${whyNotWorking(claim)})`);
    }
    if (failsHealthCheck(state.nodeOf(claim))) return { cause: "ReplacementTimeout", message: `${name} is unhealthy` };
    // Were it kept, it would be replaced in its turn, and so on without end.
    if (isTrue(claim, "Drifted")) return { cause: "ReplacementDrifted", message: `${name} has drifted from the start` };
    if (!state.isWorking(claim) && now > notWorkingSince(state, claim) + policy.registrationTimeoutMs) {
      const why = whyNotWorking(claim) ?? "its Node is not Ready";
      return { cause: "ReplacementTimeout", message: `${name} did not become a working node in time (${why})` };
    }
  }
  return undefined;
}

function notWorkingSince(state: ClusterState, claim: NodeClaim): number {
  const node = state.isInitialized(claim) ? state.nodeOf(claim) : undefined;
  return (node && unhealthySince(node, claim)) ?? createdAt(claim);
}

/** A replacement that is merely starting holds nothing up. */
function stuck(state: ClusterState, claim: NodeClaim): Blocker | undefined {
  const { name, creationTimestamp } = claim.metadata;
  if (state.isInitialized(claim)) {
    const since = findCondition(state.nodeOf(claim), "Ready")?.lastTransitionTime;
    return blockedBy("NodeClaim", name, `its replacement ${name} is not Ready`, since);
  }
  if (findCondition(claim, "Launched")?.status !== "False") return undefined;
  const message = `its replacement ${name} cannot launch (${whyNotWorking(claim)})`;
  return blockedBy("NodeClaim", name, message, creationTimestamp);
}

function budgetBlockers(planning: Planning, disruption: Disruption, going: ReadonlySet<NodeClaim>) {
  const { state, now } = planning;
  const reason = budgetReasonOf(disruption.record.cause);
  return [...groupBy(disruption.claims, (claim) => state.poolOf(claim))].flatMap(
    ([pool, claims]) => (pool && budgetBlockerOf(planning.allowance(pool, reason), claims, going, now)) ?? [],
  );
}

/** The replacements of a roll come up together, and one plan for the pods of them all usually settles it. */
const allHavePlaces = memoized(({ state, placement, now }: Planning): boolean => {
  const ready = disruptionsOf(state).filter(({ replacements }) =>
    replacements.every((claim) => state.isWorking(claim)),
  );
  const claims = ready.flatMap((disruption) => disruption.claims);
  const wasBlocked = claims.some((claim) => storedPlacementBlocker(state, claim, now));
  return ready.length > 1 && !wasBlocked && !placementBlocker(placement, claims, new Set());
});

function podsWithoutPlace(
  planning: Planning,
  { claims }: Disruption,
  going: ReadonlySet<NodeClaim>,
  simulates: boolean,
): Blocker[] {
  const { state, now } = planning;
  if (!simulates) return claims.flatMap((claim) => storedPlacementBlocker(state, claim, now) ?? []);
  const oldFirst = claims.map((claim) => state.poolOf(claim)).find((pool) => pool && rollsOldFirst(pool));
  // Their place is the node that is launched once they have gone.
  const blocker = oldFirst
    ? launchBlocker(planning.placement, oldFirst)
    : !allHavePlaces(planning) && placementBlocker(planning.placement, claims, going);
  return blocker ? [blocker] : [];
}

/** A pool with `replicas` keeps no spare node. Elsewhere one that has pods, or is about to get them, stays on its own. */
function inUse(state: ClusterState, disruption: Disruption): NodeClaim[] {
  return disruption.replacements.filter((claim) => {
    const pool = state.poolOf(claim);
    if (!pool || isStatic(pool) || isTrue(claim, "Drifted") || !state.isWorking(claim)) return false;
    return hasBegun(disruption) || podsToMove(state, [claim]).length > 0;
  });
}

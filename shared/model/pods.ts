// Which pods need a node.

import { findCondition, isTrue, transitionOf } from "../api/conditions.ts";
import { Annotation, DISRUPTED_TAINT } from "../api/names.ts";
import { isHealthy } from "../api/node-health.ts";
import { isDeleting, type Node, type NodeClaim, type Pod } from "../api/objects.ts";
import { belongsToNode, hasEnded, isDoNotDisrupt, isOwnedBy, workloadOf } from "../api/pods.ts";
import { earliest, MINUTE, SECOND } from "../util/clock.ts";
import { memoized } from "../util/collections.ts";
import type { ClusterState } from "./cluster-state.ts";
import { neverAllowsEviction } from "./pdbs.ts";
import { hasSuccessor, surgeOf } from "./surge.ts";

/** kube-scheduler has tried it and found no node, and it is not making room for itself by preemption. */
export const isUnschedulable = (pod: Pod): boolean =>
  !pod.spec?.nodeName &&
  findCondition(pod, "PodScheduled")?.reason === "Unschedulable" &&
  !pod.status?.nominatedNodeName;

/** A new node could take it. */
export const isPending = (pod: Pod): boolean =>
  isUnschedulable(pod) && !isDeleting(pod) && !hasEnded(pod) && !belongsToNode(pod);

const pendingOf = memoized((pods: readonly Pod[]): readonly Pod[] => pods.filter(isPending));

export const pendingPods = (state: ClusterState): readonly Pod[] => pendingOf(state.unboundPods);

/** It will need another node when its own is removed. A terminating pod has a successor already, unless it is a StatefulSet's. */
export const isMovable = (pod: Pod): boolean =>
  !belongsToNode(pod) && !hasEnded(pod) && (!isDeleting(pod) || isOwnedBy(pod, "StatefulSet"));

const movableAmong = memoized((pods: readonly Pod[]) => pods.filter(isMovable));

export const movablePods = (state: ClusterState, node: Node | NodeClaim | undefined): Pod[] =>
  movableAmong(state.podsOn(node)).slice();

/** No drain can evict it for now, so a node that was bought for it would stand empty. */
function isUnevictable(state: ClusterState, pod: Pod, now: number): boolean {
  if (isDeleting(pod) || surgeOf(state, pod, now)) return false;
  const pdbs = state.pdbsOf(pod);
  return isDoNotDisrupt(pod, now) || pdbs.length > 1 || pdbs.some(neverAllowsEviction);
}

/** A node takes two to four minutes to join. This leaves time for a launch that fails once. */
const BUYS_AHEAD_MS = 10 * MINUTE;

/** Whether the node's drain is about to delete its pods, whatever protects them. */
function isOutOfTime(node: Node, claim: NodeClaim | undefined, pod: Pod, now: number): boolean {
  const timeIn = (key: string) => Date.parse(claim?.metadata.annotations?.[key] ?? "");
  const deadline = earliest(
    timeIn(Annotation.terminationDeadline),
    isHealthy(node) ? undefined : timeIn(Annotation.repairDeadline),
  );
  const graceMs = Number(pod.spec?.terminationGracePeriodSeconds ?? 0) * SECOND;
  return now + BUYS_AHEAD_MS + graceMs >= (deadline ?? Infinity);
}

/** Longer than a replacement may take to become a node. */
const LONG_PAUSE_MS = 20 * MINUTE;

/**
 * Its disruption has long waited for something other than room, such as a budget's window. Room that was kept for its
 * pods would go to other pods, and be bought again and again.
 */
function isPaused(state: ClusterState, node: Node, now: number): boolean {
  const claim = state.claimOf(node);
  if (!claim || isDeleting(claim) || isDeleting(node) || isTrue(claim, "DisruptionBlocked")) return false;
  const isOpen = !node.spec?.taints?.some(({ key }) => key === DISRUPTED_TAINT.key);
  return isOpen && now > (transitionOf(claim, "DisruptionReason") || now) + LONG_PAUSE_MS;
}

/** The pending pods, and those that are about to lose their node. */
export const podsToProvision = (state: ClusterState, now: number): Pod[] => [
  ...pendingPods(state),
  ...displacedPods(state, now),
];

/** One pass asks about the same state many times. */
const lastDisplaced = new WeakMap<ClusterState, { now: number; pods: Pod[] }>();

function displacedPods(state: ClusterState, now: number): readonly Pod[] {
  const last = lastDisplaced.get(state);
  if (last?.now === now) return last.pods;
  const leaving = [...state.nodes.values()].filter((node) => state.isLeaving(node) && !isPaused(state, node, now));
  const pods = leaving.flatMap((node) =>
    movablePods(state, node).filter(
      (pod) =>
        !hasSuccessor(state, pod) &&
        (!isUnevictable(state, pod, now) || isOutOfTime(node, state.claimOf(node), pod, now)),
    ),
  );
  lastDisplaced.set(state, { now, pods });
  return pods;
}

const UNSCHEDULABLE = {
  phase: "Pending",
  conditions: [{ type: "PodScheduled", status: "False", reason: "Unschedulable" }],
};

/** The pod as it is once kube-scheduler has found no node for it. */
export const asUnschedulable = (pod: Pod): Pod => ({ ...pod, status: UNSCHEDULABLE });

export function countByWorkload(pods: readonly Pod[], counts = new Map<string, number>()): Map<string, number> {
  for (const pod of pods) {
    const workload = workloadOf(pod);
    if (workload && !isDeleting(pod)) counts.set(workload, (counts.get(workload) ?? 0) + 1);
  }
  return counts;
}

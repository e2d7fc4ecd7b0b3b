import { initializedAt } from "../../api/conditions.ts";
import { parseDurationMs } from "../../api/duration.ts";
import type { NodeClaim, NodePool, Pod } from "../../api/objects.ts";
import { createdAt, isDeleting } from "../../api/objects.ts";
import { isOwnedBy } from "../../api/pods.ts";
import { isMovable } from "../../model/pods.ts";

export const consolidateAfter = (pool: NodePool): string => pool.spec.disruption?.consolidateAfter ?? "0s";

export const consolidationPolicyOf = (pool: NodePool) =>
  pool.spec.disruption?.consolidationPolicy ?? "WhenEmptyOrUnderutilized";

export const isConsolidating = (pool: NodePool): boolean =>
  pool.spec.replicas === undefined && parseDurationMs(consolidateAfter(pool)) !== undefined;

export const hasTimer = (pool: NodePool): boolean => parseDurationMs(consolidateAfter(pool)) !== 0;

/** When `consolidateAfter` runs out, if no other pod comes or goes. Infinity if it never does. */
export function consolidatableAt(claim: NodeClaim, pool: NodePool, lastPodEvent = claim.status?.lastPodEventTime) {
  const waitMs = parseDurationMs(consolidateAfter(pool));
  const since = initializedAt(claim);
  if (waitMs === undefined || since === undefined || !isConsolidating(pool)) return Infinity;
  // Times are in whole seconds and may come from another clock. With no wait asked for, neither should cause one.
  if (waitMs === 0) return 0;
  return Math.max(since, Date.parse(lastPodEvent ?? "") || 0) + waitMs;
}

/**
 * When the pod came to its node or began to leave it. Undefined for any other change. A Job's pod keeps its node while
 * it runs, and short ones would reset the timer for ever. So they count only on a node that has no lasting `neighbours`.
 */
export function podEventTime(
  pod: Pod | undefined,
  before: Pod | undefined,
  now: number,
  neighbours: (nodeName: string) => readonly Pod[] = () => [],
): number | undefined {
  const latest = pod ?? before;
  if (!latest?.spec?.nodeName || isOwnedBy(latest, "DaemonSet")) return undefined;
  const isLasting = (other: Pod) => isMovable(other) && !isOwnedBy(other, "Job");
  if (isOwnedBy(latest, "Job") && neighbours(latest.spec.nodeName).some(isLasting)) return undefined;
  // A pod that was there before we looked counts from its own time, so that a restart resets no timer.
  if (!before) return Date.parse(latest.status?.startTime ?? "") || createdAt(latest);
  if (!pod) return isDeleting(before) ? undefined : now;
  const isNew = !before.spec?.nodeName || before.metadata.uid !== pod.metadata.uid;
  return isNew || isDeleting(pod) !== isDeleting(before) ? now : undefined;
}

/** Never more than half of `consolidateAfter`, or a node whose pods keep changing would be chosen for ever. */
export const leadOf = (pool: NodePool, mostMs: number): number =>
  Math.min(mostMs, (parseDurationMs(consolidateAfter(pool)) ?? 0) / 2);

import { MINUTE } from "../util/clock.ts";
import { memoized } from "../util/collections.ts";
import { parseDurationMs } from "./duration.ts";
import { Annotation, DISRUPTED_TAINT } from "./names.ts";
import type { Pod } from "./objects.ts";
import { tolerates } from "./taints.ts";

export const hasEnded = (pod: Pod): boolean => pod.status?.phase === "Succeeded" || pod.status?.phase === "Failed";

export const isOwnedBy = (pod: Pod, kind: "DaemonSet" | "Node"): boolean =>
  pod.metadata.ownerReferences?.some((owner) => owner.kind === kind) ?? false;

/** A DaemonSet's pod or a static pod, which comes and goes with its node. */
export const belongsToNode = (pod: Pod): boolean => isOwnedBy(pod, "DaemonSet") || isOwnedBy(pod, "Node");

/** A drain neither evicts nor waits for a pod that would come straight back, is static, or is stuck terminating. */
export const isUndrainable = (pod: Pod, now: number): boolean =>
  tolerates(pod.spec?.tolerations ?? [], DISRUPTED_TAINT) ||
  isOwnedBy(pod, "Node") ||
  now > Date.parse(pod.metadata.deletionTimestamp ?? "") + MINUTE;

/** The annotation is `"true"`, or a duration that counts from the pod's start. */
export function isDoNotDisrupt(pod: Pod, now: number): boolean {
  const value = pod.metadata.annotations?.[Annotation.doNotDisrupt];
  if (value === undefined || value === "true") return value === "true";
  const durationMs = parseDurationMs(value) ?? 0;
  const startTime = pod.status?.startTime;
  return durationMs > 0 && (!startTime || now < Date.parse(startTime) + durationMs);
}

// The replicas of a workload share one list of owners, so this is worked out once for them all.
const controllerIn = memoized((owners: NonNullable<Pod["metadata"]["ownerReferences"]>) => {
  const owner = owners.find(({ controller }) => controller) ?? owners[0];
  return owner && `${owner.kind}/${owner.name}`;
});

/** `namespace/Kind/name` of what would create the pod again. */
export function workloadOf({ metadata }: Pod): string | undefined {
  const owner = metadata.ownerReferences && controllerIn(metadata.ownerReferences);
  return owner && `${metadata.namespace}/${owner}`;
}

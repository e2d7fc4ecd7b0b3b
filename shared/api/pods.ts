import { MINUTE } from "../util/clock.ts";
import { parseDurationMs } from "./duration.ts";
import { Annotation, DISRUPTED_TAINT } from "./names.ts";
import type { Pod } from "./objects.ts";

export const hasEnded = (pod: Pod): boolean => pod.status?.phase === "Succeeded" || pod.status?.phase === "Failed";

export const isOwnedBy = (pod: Pod, kind: "DaemonSet" | "Node"): boolean =>
  pod.metadata.ownerReferences?.some((owner) => owner.kind === kind) ?? false;

/** A drain neither evicts nor waits for a pod that would come straight back, is static, or is stuck terminating. */
export const isUndrainable = (pod: Pod, now: number): boolean =>
  toleratesDisruption(pod) || isOwnedBy(pod, "Node") || now > Date.parse(pod.metadata.deletionTimestamp ?? "") + MINUTE;

/** The annotation is `"true"`, or a duration that counts from the pod's start. */
export function isDoNotDisrupt(pod: Pod, now: number): boolean {
  const value = pod.metadata.annotations?.[Annotation.doNotDisrupt];
  if (value === undefined || value === "true") return value === "true";
  const durationMs = parseDurationMs(value) ?? 0;
  const startTime = pod.status?.startTime;
  return durationMs > 0 && (!startTime || now < Date.parse(startTime) + durationMs);
}

const toleratesDisruption = (pod: Pod): boolean =>
  pod.spec?.tolerations?.some(
    ({ key, operator, value, effect }) =>
      (!effect || effect === DISRUPTED_TAINT.effect) &&
      (!key || key === DISRUPTED_TAINT.key) &&
      (operator === "Exists" || !value),
  ) ?? false;

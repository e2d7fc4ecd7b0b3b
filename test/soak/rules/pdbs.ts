import { findCondition, isTrue } from "../../../shared/api/conditions.ts";
import { DISRUPTED_TAINT } from "../../../shared/api/names.ts";
import { isDeleting } from "../../../shared/api/objects.ts";
import { MINUTE } from "../../../shared/util/clock.ts";
import { replay, sightings } from "../history.ts";
import { BURST } from "../scene.ts";
import { wasInLostZone } from "./objects.ts";

const isServing = (pod) => isTrue(pod, "Ready") && !isDeleting(pod);
const appOf = (pod) => pod.metadata.labels.app;
const disruptionOf = (pod) => findCondition(pod, "DisruptionTarget")?.reason;

export const wasEvicted = (pod): boolean => disruptionOf(pod) === "EvictionByEvictionAPI";

/** Names the cause of a pod's end, if it is one that the controller can neither bring about nor prevent. */
function excusesFor(evidence) {
  const { claimHistory, nodeHistory, evicted, broken } = evidence;
  const deletedAt = new Map(
    sightings(claimHistory).map(({ object: { metadata } }) => [`aks-${metadata.name}`, metadata.deletionTimestamp]),
  );
  const tainted = new Set(
    sightings(nodeHistory)
      .filter(({ object }) => object.spec.taints?.some(({ key }) => key === DISRUPTED_TAINT.key))
      .map(({ object }) => object.metadata.name),
  );
  return (pod, at: number, isSurplus: boolean): string | undefined => {
    const { nodeName } = pod.spec;
    if (evicted.includes(nodeName)) return "on a VM that Azure took away";
    if (broken.includes(nodeName)) return "on a node that fell ill";
    if (wasInLostZone(evidence, nodeName, at)) return "in a zone that was lost";
    if (wasEvicted(pod) || disruptionOf(pod) === "DeletionByTaintManager") return undefined;
    if (isSurplus) return "created twice by their ReplicaSet";
    const wasBoundLate = findCondition(pod, "PodScheduled")?.lastTransitionTime >= deletedAt.get(nodeName);
    return wasBoundLate && tainted.has(nodeName) ? "bound to a draining node despite its taint" : undefined;
  };
}

/** A breach or an excuse, each time that a running pod ends without an eviction or an eviction leaves too few. */
function* judge(evidence) {
  const excuseOf = excusesFor(evidence);
  const lastExcusedAt = {};
  const lastSurplusAt = {};

  for (const { at, before, object: pod, isGone, all } of replay(evidence.podHistory)) {
    const [app, { name }] = [appOf(pod), pod.metadata];
    if (app === BURST) continue;
    const { pods, minAvailable } = evidence.pools[app];
    const others = all.filter((each) => each !== pod && appOf(each) === app && !isDeleting(each));
    if (!isDeleting(before ?? pod) && others.length >= pods) lastSurplusAt[app] = at;
    if (!before || !isServing(before) || (isServing(pod) && !isGone)) continue;

    // A ReplicaSet removes a pod that it has created twice, and may be late in hearing that others have gone.
    const excuse = excuseOf(pod, at, isDeleting(pod) && !disruptionOf(pod) && at - lastSurplusAt[app] < MINUTE);
    const left = others.filter(isServing).length;
    if (excuse) {
      lastExcusedAt[app] = at;
      yield { excuse };
    } else if (!wasEvicted(pod)) {
      const how = disruptionOf(pod) ?? (isDeleting(pod) ? "deleted" : "no longer ready");
      yield { breach: `pod ${name} on ${pod.spec.nodeName} ended without an eviction: ${how}` };
    } else if (left < minAvailable) {
      // The API server grants an eviction by the PDB's status, which lags.
      yield at - lastExcusedAt[app] < MINUTE
        ? { excuse: "evicted before their PDB had heard of one of these" }
        : { breach: `evicting pod ${name} left ${left} where its PDB asks for ${minAvailable}` };
    }
  }
}

export const pdbsKept = (evidence): string[] => [...judge(evidence)].flatMap(({ breach }) => breach ?? []);

/** How many pods' ends were not held against the controller, by cause. */
export function excusedPods(evidence): Record<string, number> {
  const counts = {};
  for (const { excuse } of judge(evidence)) if (excuse) counts[excuse] = (counts[excuse] ?? 0) + 1;
  return counts;
}

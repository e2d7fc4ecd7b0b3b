import { findCondition, isTrue } from "../../../shared/api/conditions.ts";
import { Label } from "../../../shared/api/names.ts";
import { isDeleting } from "../../../shared/api/objects.ts";
import { MINUTE } from "../../../shared/util/clock.ts";
import { replay, sightings } from "../history.ts";
import { POOLS } from "../scene.ts";

const isServing = (pod) => isTrue(pod, "Ready") && !isDeleting(pod);
const appOf = (pod) => pod.metadata.labels.app;
const disruptionOf = (pod) => findCondition(pod, "DisruptionTarget")?.reason;

export const wasEvicted = (pod): boolean => disruptionOf(pod) === "EvictionByEvictionAPI";

/** Tells whether a pod's end was the soak's own doing, or that of a part of Kubernetes that had lost its watch. */
function accidentsIn({ claimHistory, nodeHistory, evicted }) {
  const closedAt = new Map(
    sightings(claimHistory).map(({ object: { metadata } }) => [`aks-${metadata.name}`, metadata.deletionTimestamp]),
  );
  const evicts = ({ key, effect }) => effect === "NoExecute" && !key.startsWith("node.kubernetes.io/");
  const taintedSinceOpening = new Set(
    sightings(nodeHistory)
      .filter(({ object: { metadata, spec } }) => metadata.labels[Label.registered] && spec.taints?.some(evicts))
      .map(({ object }) => object.metadata.name),
  );
  return (pod): boolean => {
    const { nodeName } = pod.spec;
    if (evicted.includes(nodeName)) return true;
    // The taint manager has acted on the taint that the node booted with, and that was gone before the pod came.
    if (disruptionOf(pod) === "DeletionByTaintManager") return !taintedSinceOpening.has(nodeName);
    // The scheduler has bound the pod to a node that was being drained.
    return !wasEvicted(pod) && findCondition(pod, "PodScheduled")?.lastTransitionTime >= closedAt.get(nodeName);
  };
}

/** Judged each time that a running pod is deleted, or its node dies under it. */
export function* pdbsKept(evidence) {
  const isAccident = accidentsIn(evidence);
  const lastAccidentAt = {};
  const lastSurplusAt = {};

  for (const { at, before, object: pod, isGone, all } of replay(evidence.podHistory)) {
    const [app, { name }] = [appOf(pod), pod.metadata];
    const { pods, minAvailable } = POOLS[app];
    const others = all.filter((each) => each !== pod && appOf(each) === app && !isDeleting(each));
    if (!isDeleting(before ?? pod) && others.length >= pods) lastSurplusAt[app] = at;
    if (!before || !isServing(before) || (isServing(pod) && !isGone)) continue;

    // A ReplicaSet removes a pod that it has created twice, and may be late in hearing that others have gone.
    const isSurplus = isDeleting(pod) && !disruptionOf(pod) && at - lastSurplusAt[app] < MINUTE;
    const left = others.filter(isServing).length;
    if (isAccident(pod) || isSurplus) lastAccidentAt[app] = at;
    else if (!wasEvicted(pod)) {
      const how = disruptionOf(pod) ?? (isDeleting(pod) ? "deleted" : "no longer ready");
      yield `pod ${name} on ${pod.spec.nodeName} ended without an eviction: ${how}`;
    }
    // A PDB's status takes a while to learn of an accident.
    else if (left < minAvailable && !(at - lastAccidentAt[app] < MINUTE)) {
      yield `evicting pod ${name} left ${left} where its PDB asks for ${minAvailable}`;
    }
  }
}

import { findCondition, isTrue } from "../../../shared/api/conditions.ts";
import { Annotation } from "../../../shared/api/names.ts";
import { MINUTE } from "../../../shared/clock.ts";
import { isDeleting } from "../../../shared/kube/objects.ts";
import { replay, sightings } from "../history.ts";
import { POOLS } from "../scene.ts";
import { isWorking, poolOf } from "./objects.ts";

const isDraining = (claim) =>
  isTrue(claim, "Initialized") && isDeleting(claim) && !isTrue(claim, "InstanceTerminating");

/** Judged at each deletion of a working claim. */
export function* budgetsKept({ claimHistory, logs }) {
  const rolled = rolledClaims(logs);
  /** By old claim: those that were draining before its replacement worked, as whoever saw it work must have known. */
  const knownDraining = new Map();
  for (const { before, object: claim, all } of replay(claimHistory)) {
    const { name, annotations } = claim.metadata;
    const members = all.filter((each) => poolOf(each) === poolOf(claim));
    const draining = members.filter(isDraining).map(({ metadata }) => metadata.name);
    if (before && !isWorking(before) && isWorking(claim))
      knownDraining.set(annotations?.[Annotation.replaces], draining);
    if (!before || !isWorking(before) || !isDeleting(claim)) continue;

    const { budget, replicas, unruly } = POOLS[poolOf(claim)];
    const left = members.filter(isWorking).length;
    if (!unruly && left < replicas) yield `deleting ${name} left its pool with ${left} of ${replicas} nodes`;
    const charged = draining.filter((each) => rolled.has(each) || knownDraining.get(name)?.includes(each));
    if (rolled.has(name) && charged.length > budget)
      yield `${charged.join(", ")} drained at once, on a budget of ${budget}`;
  }
}

/** Budgets bind only a roll, and a claim does not show why it was deleted. */
export function rolledClaims(logs: Record<string, string>): Set<string> {
  const lines = Object.values(logs).join("\n");
  return new Set(Array.from(lines.matchAll(/"name":"([^"]+)","reason":"Drifted"/g), ([, name]) => name));
}

const isServing = (pod) => isTrue(pod, "Ready") && !isDeleting(pod);
const appOf = (pod) => pod.metadata.labels.app;

/** Judged each time that a running pod is deleted, or its node dies under it. */
export function* pdbsKept({ podHistory, claimHistory, evicted }) {
  const closedAt = new Map(
    sightings(claimHistory).map(({ object: { metadata } }) => [`aks-${metadata.name}`, metadata.deletionTimestamp]),
  );
  // A scheduler that has lost its watch can bind a pod to a node long after that was drained.
  const isAccident = (pod) =>
    evicted.includes(pod.spec.nodeName) ||
    (!wasEvicted(pod) && findCondition(pod, "PodScheduled")?.lastTransitionTime >= closedAt.get(pod.spec.nodeName));
  const lastAccidentAt = {};

  for (const { at, before, object: pod, isGone, all } of replay(podHistory)) {
    if (!before || !isServing(before) || (isServing(pod) && !isGone)) continue;
    const [app, { name }] = [appOf(pod), pod.metadata];
    const { pods, minAvailable } = POOLS[app];
    const others = all.filter((each) => appOf(each) === app && !isDeleting(each));
    const left = others.filter(isServing).length;
    if (isAccident(pod)) lastAccidentAt[app] = at;
    // The ReplicaSet removes a pod that it has created twice.
    else if (!wasEvicted(pod) && others.length < pods)
      yield `pod ${name} on ${pod.spec.nodeName} ended without an eviction`;
    // A PDB's status takes a while to learn of an accident.
    else if (left < minAvailable && !(at - lastAccidentAt[app] < MINUTE)) {
      yield `evicting pod ${name} left ${left} where its PDB asks for ${minAvailable}`;
    }
  }
}

export const wasEvicted = (pod): boolean => findCondition(pod, "DisruptionTarget")?.reason === "EvictionByEvictionAPI";

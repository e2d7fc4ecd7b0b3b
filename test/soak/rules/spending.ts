// A pool must have the nodes that its pods or its replicas call for, and no others.
import { isDeleting } from "../../../shared/api/objects.ts";
import { replay } from "../history.ts";
import { poolOf } from "./objects.ts";

export function* noPodPending({ pods }) {
  for (const { metadata, spec } of pods) if (!spec.nodeName) yield `pod ${metadata.name} has no node`;
}

export function* noNodeEmpty({ claims, pods, pools }) {
  for (const { metadata } of claims.filter((claim) => !pools[poolOf(claim)].replicas)) {
    if (!pods.some(({ spec }) => spec.nodeName === `aks-${metadata.name}`)) yield `claim ${metadata.name} has no pod`;
  }
}

/** At no moment. Each node may have its replacement beside it. */
export function* launchesBounded({ claimHistory, pools }) {
  for (const { object, all } of replay(claimHistory)) {
    const pool = poolOf(object);
    const { replicas, mostNodes = replicas } = pools[pool];
    const { length } = all.filter((claim) => poolOf(claim) === pool && !isDeleting(claim));
    if (length > 2 * mostNodes) yield `${pool} has ${length} claims at once, and needs at most ${mostNodes}`;
  }
}

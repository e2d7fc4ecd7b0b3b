// The pool without replicas must have the nodes that its pods need, and no others.
import { isDeleting } from "../../../shared/api/objects.ts";
import { replay } from "../history.ts";
import { MOST_ELASTIC_NODES } from "../scene.ts";
import { poolOf } from "./objects.ts";

const isElastic = (claim) => poolOf(claim) === "elastic";

export function* noPodPending({ pods }) {
  for (const { metadata, spec } of pods) if (!spec.nodeName) yield `pod ${metadata.name} has no node`;
}

export function* noNodeEmpty({ claims, pods }) {
  for (const { metadata } of claims.filter(isElastic)) {
    if (!pods.some(({ spec }) => spec.nodeName === `aks-${metadata.name}`)) yield `claim ${metadata.name} has no pod`;
  }
}

/** At no moment. Each node may have its replacement beside it. */
export function* launchesBounded({ claimHistory }) {
  for (const { all } of replay(claimHistory)) {
    const { length } = all.filter((claim) => isElastic(claim) && !isDeleting(claim));
    if (length > 2 * MOST_ELASTIC_NODES) yield `${length} claims at once, for pods that need ${MOST_ELASTIC_NODES}`;
  }
}

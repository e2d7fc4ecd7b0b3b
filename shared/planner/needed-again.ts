// Pods may come in the seconds between the choice of a node for deletion and its drain. To go on would evict its pods,
// and make the new ones wait for a node just like it.

import { transitionOf } from "../api/conditions.ts";
import { DISRUPTED_TAINT } from "../api/names.ts";
import { isHealthy } from "../api/node-health.ts";
import type { NodeClaim, Pod } from "../api/objects.ts";
import { createdAt } from "../api/objects.ts";
import { isSameTaint } from "../api/taints.ts";
import type { ClusterState } from "../model/cluster-state.ts";
import { pendingPods } from "../model/pods.ts";
import { nominatedClaim } from "../scheduling/nominations.ts";
import { schedule } from "../scheduling/schedule.ts";
import { SECOND } from "../util/clock.ts";
import { memoized } from "../util/collections.ts";
import { merged } from "../util/json.ts";
import type { Disruption } from "./disruptions.ts";
import { DISRUPTION_ANNOTATION, disruptionsOf, hasBegun } from "./disruptions.ts";
import { Planning } from "./planning.ts";

/** A pod that is older than the taint by more than this has been refused by kube-scheduler while the node was open. */
const TRIED_WITHIN_MS = 5 * SECOND;
/** It bounds the time of a pass. */
const MOST_PODS = 1000;

export function isUnstartedDeletion(disruption: Disruption): boolean {
  const { cause, replacements } = disruption.record;
  const isDeletion = (cause === "Empty" || cause === "Underutilized") && replacements.length === 0;
  return isDeletion && !disruption.isForeign && !hasBegun(disruption);
}

/** The deletions to call off, each with a pod that has room on its nodes and on no other that is ready. */
export const neededAgain = memoized(({ state, placement, now }: Planning): ReadonlyMap<Disruption, Pod> => {
  const needed = new Map<Disruption, Pod>();
  const deletions = disruptionsOf(state).filter(isUnstartedDeletion);
  const byNode = new Map(deletions.flatMap((each) => each.claims.map((claim) => [claim.status?.nodeName, each])));
  const isNewTo = (pod: Pod, { claims }: Disruption) =>
    claims.every((claim) => createdAt(pod) >= (transitionOf(claim, "DisruptionReason") || now) - TRIED_WITHIN_MS);
  const pods = pendingPods(state)
    .filter((pod) => deletions.some((each) => isNewTo(pod, each)) && !nominatedClaim(state, pod))
    .slice(0, MOST_PODS);
  if (pods.length === 0) return needed;

  const request = { ...placement, mayBuy: () => ({ claims: 0 }) };
  const elsewhere = schedule({ ...request, pods, mayUse: ({ isStarting }) => !isStarting }).placements;
  const withoutRoom = pods.filter((pod) => !elsewhere.has(pod));
  if (withoutRoom.length === 0) return needed;

  const { placements } = schedule({
    ...request,
    state: asIfCalledOff(state, deletions),
    pods: withoutRoom,
    mayUse: ({ node }) => byNode.has(node?.metadata.name) && isHealthy(node),
  });
  for (const [pod, place] of placements) {
    const deletion = place.kind === "existing" && byNode.get(place.node?.metadata.name);
    if (deletion && isNewTo(pod, deletion)) needed.set(deletion, pod);
  }
  return needed;
});

/** Provisioning may come to the pods first, and must not buy the room that they are about to get. */
export function withNeededNodesKept(planning: Planning): Planning {
  const needed = [...neededAgain(planning).keys()];
  if (needed.length === 0) return planning;
  return new Planning({ ...planning, state: asIfCalledOff(planning.state, needed) }, planning.only);
}

/** Their Nodes are open again, and keep their pods. */
function asIfCalledOff(state: ClusterState, disruptions: readonly Disruption[]): ClusterState {
  const staying = new Set(disruptions.flatMap(({ claims }) => claims));
  const nodes = new Set([...staying].map((claim) => state.nodeOf(claim)));
  const unchosen = (claim: NodeClaim) =>
    merged(claim, {
      metadata: { annotations: { [DISRUPTION_ANNOTATION]: null } },
      status: { conditions: claim.status?.conditions?.filter(({ type }) => type !== "DisruptionReason") },
    }) as NodeClaim;
  return state.with({
    claims: state.claims.map((claim) => (staying.has(claim) ? unchosen(claim) : claim)),
    nodes: [...state.nodes.values()].map((node) => {
      if (!nodes.has(node)) return node;
      const taints = node.spec?.taints?.filter((taint) => !isSameTaint(taint, DISRUPTED_TAINT));
      return { ...node, spec: { ...node.spec, taints } };
    }),
  });
}

import { initializedAt } from "../api/conditions.ts";
import { ours } from "../api/names.ts";
import type { NodeClaim } from "../api/nodeclaim.ts";
import { createdAt, type Draft, type Pod } from "../api/objects.ts";
import type { ClusterState } from "../state/cluster-state.ts";
import { MINUTE } from "../util/clock.ts";
import { addToList, memoized } from "../util/collections.ts";

const NOMINATED_PODS = ours("nominated-pods");
/** Longer than provisioning waits for kube-scheduler by default, so that it sees a claim that did not help. */
const AWAITS_PODS_MS = 5 * MINUTE;

/** The end of a pod's UID, which keeps the record of a full node to 3 kB. A pod that is only imagined has none. */
export const shortUidOf = (pod: Pod): string => pod.metadata.uid?.slice(-12) ?? "";

const nominatedUids = (claim: NodeClaim): string[] => claim.metadata.annotations?.[NOMINATED_PODS]?.split(",") ?? [];

const claimsByPod = memoized((claims: readonly NodeClaim[]) => {
  const byPod = new Map<string, NodeClaim[]>();
  for (const claim of claims.toSorted((a, b) => createdAt(b) - createdAt(a))) {
    for (const uid of nominatedUids(claim).filter(Boolean)) addToList(byPod, uid, claim);
  }
  return byPod;
});

const unboundUids = memoized(
  (pods: readonly Pod[]) => new Set(pods.filter((pod) => !pod.spec?.nodeName).map(shortUidOf)),
);

export function withNominations(claim: Draft<NodeClaim>, pods: readonly Pod[]): Draft<NodeClaim> {
  const uids = pods.map(shortUidOf).filter(Boolean);
  if (uids.length === 0) return claim;
  const annotations = { ...claim.metadata.annotations, [NOMINATED_PODS]: uids.join(",") };
  return { ...claim, metadata: { ...claim.metadata, annotations } };
}

/** Every claim that was bought for the pod, newest first. */
export const claimsBoughtFor = (state: ClusterState, pod: Pod): readonly NodeClaim[] =>
  claimsByPod(state.claims).get(shortUidOf(pod)) ?? [];

/** The newest claim that was bought for the pod and is staying. */
export const nominatedClaim = (state: ClusterState, pod: Pod): NodeClaim | undefined =>
  claimsBoughtFor(state, pod).find((claim) => !state.isLeaving(claim));

/** Whether a new node is empty only because the pods that it was bought for have yet to be bound. */
export const isAwaitingPods = (state: ClusterState, claim: NodeClaim, now: number): boolean =>
  now - (initializedAt(claim) ?? now) < AWAITS_PODS_MS &&
  nominatedUids(claim).some((uid) => unboundUids(state.pods).has(uid));

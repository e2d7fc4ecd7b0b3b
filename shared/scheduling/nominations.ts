import { initializedAt } from "../api/conditions.ts";
import { ours } from "../api/names.ts";
import { createdAt, type Draft, isDeleting, type NodeClaim, type NodePool, type Pod } from "../api/objects.ts";
import { belongsToNode } from "../api/pods.ts";
import type { ClusterState } from "../model/cluster-state.ts";
import { MINUTE, parseTime } from "../util/clock.ts";
import { addToList, getOrCreate, groupBy, memoized } from "../util/collections.ts";
import { type BoundPod, boundPodsOf } from "./bound-pods.ts";
import { type ExistingNodes, knownNodes } from "./existing-nodes.ts";
import { ENOUGH_DOMAINS } from "./separation.ts";
import { type AffinityTerm, apartTermsOf, termId } from "./topology-terms.ts";
import type { SchedulingOptions } from "./types.ts";

const NOMINATED_PODS = ours("nominated-pods");
/** Longer than provisioning waits for kube-scheduler by default, so that it sees a claim that did not help. */
export const AWAITS_PODS_MS = 5 * MINUTE;
/** By default a node that has not joined after this long is given up, so no node of the same purchase comes later. */
export const JUST_STARTED_MS = 15 * MINUTE;

/** The end of a pod's UID, which keeps the record of a full node to 3 kB. A pod that is only imagined has none. */
export const shortUidOf = (pod: Pod): string => pod.metadata.uid?.slice(-12) ?? "";

const nominatedUids = ({ metadata }: NodeClaim): readonly string[] =>
  metadata.annotations ? uidsIn(metadata.annotations) : [];
const uidsIn = memoized((annotations: Record<string, string>) => annotations[NOMINATED_PODS]?.split(",") ?? []);

const claimsByPod = memoized((claims: readonly NodeClaim[]) => {
  const byPod = new Map<string, NodeClaim[]>();
  const dated = claims.map((claim) => ({ claim, at: createdAt(claim) }));
  for (const { claim } of dated.sort((a, b) => b.at - a.at)) {
    for (const uid of nominatedUids(claim)) if (uid) addToList(byPod, uid, claim);
  }
  return byPod;
});

/** Also those whose Node is gone: Kubernetes takes up to a minute to replace them. */
const unboundUids = memoized(
  ({ pods, nodes }: ClusterState) =>
    new Set(pods.filter((pod) => !nodes.has(pod.spec?.nodeName ?? "")).map(shortUidOf)),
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

/** It was initialized so recently that the pods it was bought for may yet come. */
export const isNew = (claim: NodeClaim, now: number): boolean =>
  now - (initializedAt(claim) ?? -Infinity) < AWAITS_PODS_MS;

export const hasJustStarted = (pod: Pod, now: number): boolean =>
  !!pod.spec?.nodeName && now - startedAt(pod, now) < JUST_STARTED_MS;

/** Whether a node was bought for the pod while it was pending. It may since have started on that node or another. */
export function hasWaitedForNode(state: ClusterState, pod: Pod, now: number): boolean {
  const first = claimsBoughtFor(state, pod).at(-1);
  return first !== undefined && startedAt(pod, now) >= createdAt(first);
}

export const wasBoughtForPods = (claim: NodeClaim): boolean => nominatedUids(claim).length > 0;

export const startedAt = (pod: Pod, now: number): number => parseTime(pod.status?.startTime) || now;

/** A replica that shares a domain with another, while they have fewer domains than they should. */
export interface Crowding {
  pod: Pod;
  term: AffinityTerm;
  /** Those that have a replica. */
  domains: ReadonlySet<string>;
}

const mayAskToBeApart = memoized((pods: readonly Pod[]) =>
  pods.filter(({ spec }) => spec?.topologySpreadConstraints || spec?.affinity?.podAntiAffinity),
);

/** Those that have just started on a node of a NodePool, or after one was bought for them. */
export const newReplicas = (state: ClusterState, now: number): Pod[] =>
  mayAskToBeApart(state.pods).filter(
    (pod) =>
      hasJustStarted(pod, now) &&
      (pod.status?.startTime || hasWaitedForNode(state, pod, now)) &&
      !isDeleting(pod) &&
      poolServing(state, pod),
  );

export function poolServing(state: ClusterState, pod: Pod): NodePool | undefined {
  const node = state.nodes.get(pod.spec?.nodeName ?? "");
  const claim = (node && state.claimOf(node)) ?? claimsBoughtFor(state, pod)[0];
  return claim && state.poolOf(claim);
}

/** Of the pods that have just started. */
export function crowdedPods(nodes: ExistingNodes, now: number, options?: SchedulingOptions): Crowding[] {
  const { state, byName } = nodes;
  const replicas = new Map<string, Map<string | undefined, BoundPod[]>>();
  const replicasOf = (term: AffinityTerm) =>
    getOrCreate(replicas, termId(term), () => {
      const running = boundPodsOf(nodes)
        .selectedBy(term.selector)
        .filter(({ pod }) => !isDeleting(pod));
      return groupBy(running, ({ node }) => node.label(term.topologyKey));
    });
  return newReplicas(state, now).flatMap((pod) => {
    const node = byName.get(pod.spec?.nodeName ?? "");
    if (!node || node.isLeaving) return [];
    return apartTermsOf(pod, boundPodsOf(nodes).namespaceLabels, options).flatMap((term) => {
      const [byDomain, domain] = [replicasOf(term), node.label(term.topologyKey)];
      const isCrowded =
        domain !== undefined && byDomain.size < ENOUGH_DOMAINS && (byDomain.get(domain)?.length ?? 0) > 1;
      return isCrowded
        ? [{ pod, term, domains: new Set([...byDomain.keys()].filter((each) => each !== undefined)) }]
        : [];
    });
  });
}

/** Whether a new node is empty only because the pods that it was bought for have yet to be bound, or to be moved to it. */
export function isAwaitingPods(state: ClusterState, claim: NodeClaim, now: number): boolean {
  if (now - (initializedAt(claim) ?? now) >= AWAITS_PODS_MS) return false;
  if (nominatedUids(claim).some((uid) => unboundUids(state).has(uid))) return true;
  if (nominatedUids(claim).length === 0 || !state.podsOn(claim).every(belongsToNode)) return false;
  const nodes = knownNodes(state);
  return crowdedPods(nodes, now).some(({ term, domains }) => {
    const domain = nodes.byName.get(claim.metadata.name)?.label(term.topologyKey);
    return domain !== undefined && !domains.has(domain);
  });
}

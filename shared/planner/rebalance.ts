// kube-scheduler binds a pod wherever there is room at that moment: on the first of several new nodes to come up, or on the
// only one that a rolling update finds free. So replicas that ask to be apart end up on one node, and sets of pods that must
// be together take each other's room. Once there is a better place, the pods that have only just started are evicted.

import * as z from "zod/mini";
import { isTrue } from "../api/conditions.ts";
import { Label, ours } from "../api/names.ts";
import { isHealthy } from "../api/node-health.ts";
import { createdAt, isDeleting, jsonAnnotation, keyOf, type NodePool, type Pod } from "../api/objects.ts";
import { isDoNotDisrupt, ownerKeyOf, workloadOf } from "../api/pods.ts";
import type { ClusterState } from "../model/cluster-state.ts";
import { pendingPods } from "../model/pods.ts";
import { boundPodsOf } from "../scheduling/bound-pods.ts";
import { departuresOf } from "../scheduling/departures.ts";
import { existingNodes } from "../scheduling/existing-nodes.ts";
import {
  AWAITS_PODS_MS,
  type Crowding,
  claimsBoughtFor,
  crowdedPods,
  hasJustStarted,
  hasWaitedForNode,
  isNew,
  JUST_STARTED_MS,
  newReplicas,
  poolServing,
  startedAt,
  withNominations,
} from "../scheduling/nominations.ts";
import { schedule } from "../scheduling/schedule.ts";
import { selects, termId, topologyTermsOf } from "../scheduling/topology-terms.ts";
import type { ExistingDestination, PlannedClaim } from "../scheduling/types.ts";
import { MINUTE, SECOND, timestamp } from "../util/clock.ts";
import { groupBy, memoized } from "../util/collections.ts";
import { withoutPauses } from "../util/steps.ts";
import { annotate } from "./actions.ts";
import { isNodeDoNotDisrupt } from "./blockers.ts";
import { allowanceOf } from "./budgets/allowance.ts";
import { Stakes } from "./consolidation/kept-apart.ts";
import { replay } from "./consolidation/replay.ts";
import { podsOfWorkloads } from "./consolidation/workloads.ts";
import type { PlacementContext } from "./placement.ts";
import type { Method } from "./planning.ts";
import { lossesOn } from "./pod-loss.ts";
import { type PurchaseRequest, planPurchases } from "./provisioning/purchases.ts";

export interface Rebalancing {
  pod: Pod;
  /** A clause for the pod's event. */
  message: string;
  /** What it is to improve. If it does not, it is not tried again with the pod's successor. */
  attempt?: string;
}

/** Each takes a simulation over all nodes. The next pass goes on with the others. */
const MOST_EVICTIONS = 20;

/** No loop watches where pods are bound. A rolling update also frees room meanwhile, which may spare a purchase. */
export const CROWDING_POLL_MS = 30 * SECOND;
/** After a replica has started. An empty node is kept this long for its pod, so a purchase in vain is not repeated. */
const BUYS_WITHIN_MS = AWAITS_PODS_MS;

/** On a NodePool: until when each attempt that has not succeeded is not repeated. By then the successor is too old to be moved. */
const ATTEMPTS_ANNOTATION = ours("rebalanced");
const ATTEMPT_HOLDS_MS = JUST_STARTED_MS + MINUTE;
/** This keeps the annotation under 64 kB. */
const MOST_ATTEMPTS = 200;

const attemptsOf = memoized(
  (pool: NodePool) => jsonAnnotation(pool, ATTEMPTS_ANNOTATION, z.record(z.string(), z.iso.datetime())) ?? {},
);
export const isRebalancing = (pool: NodePool, now: number): boolean =>
  Object.values(attemptsOf(pool)).some((until) => now < Date.parse(until));
const attemptAt = ({ pod, term, domains }: Crowding) => `${workloadOf(pod)} ${term.topologyKey} ${domains.size}`;

/** The workload is in more domains than before the attempt, which so may be made again. */
function hasSucceeded(state: ClusterState, attempt: string): boolean {
  const [workload = "", key = "", before] = attempt.split(" ");
  const staying = podsOfWorkloads(state, [workload]).filter((pod) => !isDeleting(pod));
  const domains = staying.flatMap(({ spec }) => state.nodes.get(spec?.nodeName ?? "")?.metadata.labels?.[key] ?? []);
  return new Set(domains).size > Number(before);
}

/** The pods to evict now. */
export function planRebalancing(context: PlacementContext): Rebalancing[] {
  const { state, now } = context;
  if (!state.isStandalone) return [];
  const found: Rebalancing[] = [];
  for (const replicas of crowdedWorkloads(context)) {
    if (found.length < MOST_EVICTIONS) found.push(...separating(context, replicas));
  }
  return found.length === 0 && state.claims.some((claim) => isNew(claim, now)) ? reuniting(context) : found;
}

/** The crowded replicas of each workload that is at rest, unless an eviction has just failed to part them. */
function crowdedWorkloads({ state, offerings, options, now }: PlacementContext): Crowding[][] {
  if (newReplicas(state, now).length === 0) return [];
  const nodes = existingNodes(state, offerings);
  const wasTried = (crowding: Crowding) =>
    !hasWaitedForNode(state, crowding.pod, now) &&
    [...state.pools.values()].some((pool) => now < Date.parse(attemptsOf(pool)[attemptAt(crowding)] ?? ""));
  const isRollingOut = ({ pod, term }: Crowding) =>
    boundPodsOf(nodes)
      .selectedBy(term.selector)
      .some((other) => workloadOf(other.pod) !== workloadOf(pod) && ownerKeyOf(other.pod) === ownerKeyOf(pod));
  const crowded = crowdedPods(nodes, now, options).filter((each) => !wasTried(each));
  return [...groupBy(crowded, ({ pod }) => workloadOf(pod) ?? "")].flatMap(([workload, own]) => {
    const isMoving = podsOfWorkloads(state, [workload]).some((pod) => isDeleting(pod) || !pod.spec?.nodeName);
    return isMoving || own.slice(0, 1).some(isRollingOut) ? [] : [own];
  });
}

/** One replica at a time, and never the only one that is ready. */
function separating(context: PlacementContext, crowded: readonly Crowding[]): Rebalancing[] {
  const isReady = (pod: Pod) => isTrue(pod, "Ready");
  const replicas = podsOfWorkloads(context.state, [(crowded[0] && workloadOf(crowded[0].pod)) ?? ""]);
  const ready = replicas.filter(isReady).length;
  const spare = crowded
    .filter(({ pod }) => (ready > 1 || !isReady(pod)) && mayEvict(context, pod))
    .sort((a, b) => Number(isReady(a.pod)) - Number(isReady(b.pod)));
  // The replicas on one node would fare alike.
  const distinct = [...groupBy(spare, ({ pod, term }) => `${pod.spec?.nodeName} ${termId(term)}`).values()];
  const found = distinct.flatMap((alike) => alike.slice(0, 1)).find((each) => wouldSeparate(context, each));
  if (!found) return [];
  const message = `its replicas ask to be apart by ${found.term.topologyKey}, and there is now room for that`;
  return [{ pod: found.pod, message, attempt: attemptAt(found) }];
}

/** Whether kube-scheduler would give the pod's successor a domain that has no replica. */
function wouldSeparate(context: PlacementContext, { pod, term, domains }: Crowding): boolean {
  const { state, offerings, options } = context;
  const isElsewhere = ({ node }: ExistingDestination) => !domains.has(node?.metadata.labels?.[term.topologyKey] ?? "");
  const { placements } = onReadyNodes(context, [pod], isElsewhere);
  if (placements.size === 0) return false;
  const stakes = new Stakes(departuresOf({ state, offerings, pods: [pod] }), [pod], options, term);
  const outcomes = withoutPauses(replay({ state, placements, claims: [], others: stakes.rivals, stakes }));
  return outcomes.every(({ stranded, landed }) => stranded.length === 0 && !stakes.lossIn(landed));
}

/**
 * A crowded replica that has no better place gets a node, and is moved once that is up. Other pods may also have filled
 * the node that was bought for it while it was pending. No further one is bought, unless the move has succeeded.
 */
export function claimsToSeparate(request: PurchaseRequest): PlannedClaim[] {
  const { state, now } = request;
  const hasHadOne = ({ pod }: Crowding) =>
    claimsBoughtFor(state, pod).some((it) => createdAt(it) >= startedAt(pod, now));
  const isDue = ({ pod }: Crowding) =>
    podsOfWorkloads(state, [workloadOf(pod) ?? ""]).some(
      ({ status }) => now - Date.parse(status?.startTime ?? "") < BUYS_WITHIN_MS,
    ) || claimsBoughtFor(state, pod).some((claim) => isNew(claim, now));
  const bySuccessor = new Map(
    crowdedWorkloads(request).flatMap((replicas) => {
      const first = replicas.some(hasHadOne)
        ? undefined
        : replicas.find((it) => isDue(it) && mayEvict(request, it.pod));
      return first ? [[successorOf(first.pod), first]] : [];
    }),
  );
  if (bySuccessor.size === 0) return [];
  return planPurchases({ ...request, pods: [...bySuccessor.keys()] }).claims.flatMap((planned) => {
    const served = planned.pods.flatMap((pod) => bySuccessor.get(pod) ?? []);
    const gains = ({ term: { topologyKey }, domains }: Crowding) =>
      topologyKey === Label.hostname || (topologyKey === Label.zone && !domains.has(planned.zone));
    const pods = served.map(({ pod }) => pod);
    return served.some(gains) ? [{ ...planned, pods, claim: withNominations(planned.claim, pods) }] : [];
  });
}

/** Pending, with no claim of its own. The nominated node makes the scheduler lift the pod itself off that node. */
const successorOf = ({ metadata, spec }: Pod): Pod => ({
  metadata: { ...metadata, uid: "successor" },
  spec: spec && { ...spec, nodeName: undefined },
  status: { nominatedNodeName: spec?.nodeName },
});

/**
 * The bound pods of one set that must share a node and has pending pods, if all of the set fit on another node. Only pods
 * that waited for a node are evicted. Their successors have not, so no eviction is repeated.
 */
function reuniting(context: PlacementContext): Rebalancing[] {
  const { state, offerings, now } = context;
  const bound = boundPodsOf(existingNodes(state, offerings));
  const joining = pendingPods(state)
    .filter((pod) => pod.spec?.affinity?.podAffinity && claimsBoughtFor(state, pod).length > 0)
    .flatMap((pod) => topologyTermsOf(pod).affinity.map((term) => ({ pod, term })))
    .filter(({ term }) => term.topologyKey === Label.hostname);
  const sets = [...groupBy(joining, ({ term }) => termId(term)).values()].map((own) => {
    const selector = own[0]?.term.selector;
    const selected = selector ? bound.selectedBy(selector) : [];
    const follows = (pod: Pod) =>
      topologyTermsOf(pod).affinity.some((term) =>
        selected.some((it) => selects(term.selector, it.pod, bound.namespaceLabels)),
      );
    const followers = selected
      .flatMap(({ node }) => node.pods)
      .filter((pod) => pod.spec?.affinity?.podAffinity && follows(pod));
    return {
      pending: own.map(({ pod }) => pod),
      placed: [...new Set([...selected.map(({ pod }) => pod), ...followers])],
    };
  });
  // The room that a set is giving up may be all that the others need.
  if (sets.some(({ placed }) => placed.some(isDeleting))) return [];
  const found = sets
    .filter(
      ({ placed }) =>
        placed.length > 0 && placed.every((pod) => hasWaitedForNode(state, pod, now) && mayEvict(context, pod)),
    )
    .sort((a, b) => a.placed.length - b.placed.length)
    .slice(0, MOST_EVICTIONS)
    .find(({ pending, placed }) => {
      const isElsewhere = ({ name }: ExistingDestination) => !placed.some(({ spec }) => spec?.nodeName === name);
      const fits = (pods: Pod[], mayUse?: typeof isElsewhere) =>
        onReadyNodes(context, pods, mayUse).unschedulable.length === 0;
      return !fits(pending) && fits([...placed, ...pending], isElsewhere);
    });
  const message = "pods that must share its node have no room there, and another node is ready for all of them";
  return found?.placed.map((pod) => ({ pod, message })) ?? [];
}

const onReadyNodes = (
  { state, offerings, options }: PlacementContext,
  pods: readonly Pod[],
  mayUse: (host: ExistingDestination) => boolean = () => true,
) =>
  schedule({
    ...{ state, offerings, options, pods },
    mayUse: (host) => !host.isStarting && isHealthy(host.node) && mayUse(host),
    mayBuy: () => ({ claims: 0 }),
  });

/** Whatever spares a pod from consolidation spares it from this too, a freeze included. */
function mayEvict({ state, now }: PlacementContext, pod: Pod): boolean {
  const node = state.nodes.get(pod.spec?.nodeName ?? "");
  const pool = node && state.poolOf(node);
  return (
    hasJustStarted(pod, now) &&
    !isDoNotDisrupt(pod, now) &&
    !isNodeDoNotDisrupt(state, node) &&
    !lossesOn(state, node).some(({ object }) => object.kind === "Pod" && object.name === keyOf(pod)) &&
    state.pdbsOf(pod).every(({ status }) => status?.disruptionsAllowed) &&
    !(pool && allowanceOf(state, pool, "Underutilized", now).limit === 0)
  );
}

export const rebalance: Method = ({ state, placement, now }, out) => {
  const found = planRebalancing(placement);
  const byPool = groupBy(found, ({ pod }) => poolServing(state, pod));
  for (const pool of new Set([...byPool.keys(), ...(state.isStandalone ? state.pools.values() : [])])) {
    const own = byPool.get(pool) ?? [];
    const attempts = own.flatMap(({ attempt }) => attempt ?? []);
    out.inOrder(
      pool ? remember(state, pool, attempts, now) : [],
      own.map(({ pod, message }) => ({ type: "Evict", pod, reason: "Rebalanced", message: `Evicted pod: ${message}` })),
    );
  }
  // The shorter time is long enough for the cache to show the last eviction and its successor.
  const isBusy = found.length > 0 || state.claims.some((claim) => isNew(claim, now));
  if (state.claims.length > 0) out.poll(isBusy ? 2 * SECOND : CROWDING_POLL_MS);
};

function remember(state: ClusterState, pool: NodePool, attempts: readonly string[], now: number) {
  const all = [
    ...Object.entries(attemptsOf(pool)).filter(([key, until]) => now < Date.parse(until) && !hasSucceeded(state, key)),
    ...attempts.map((key) => [key, timestamp(now + ATTEMPT_HOLDS_MS)]),
  ];
  const value = all.length > 0 ? JSON.stringify(Object.fromEntries(all.slice(-MOST_ATTEMPTS))) : null;
  return annotate("pools", pool, { [ATTEMPTS_ANNOTATION]: value }, true);
}

import { findCondition, initializedAt, isTrue } from "../../api/conditions.ts";
import type { NodeClaim, Pod } from "../../api/objects.ts";
import type { ClusterState } from "../../model/cluster-state.ts";
import { cannotLaunch } from "../../provider/launch/progress.ts";
import { claimsBoughtFor, nominatedClaim } from "../../scheduling/nominations.ts";
import { podRequests } from "../../scheduling/requests.ts";
import { schedule } from "../../scheduling/schedule.ts";
import type { ExistingDestination, PlannedClaim, SchedulingPlan, SchedulingRequest } from "../../scheduling/types.ts";
import { MINUTE } from "../../util/clock.ts";
import {
  activeSizeBackoffs,
  backoffsFor,
  isTrialDue,
  TRIAL_ANNOTATION,
  trialOf,
  withoutSizeBackoffs,
  withSizeBackoffs,
} from "./size-backoff.ts";
import { type UnhelpfulClaim, unfitClaims, whyNotAgain } from "./unhelpful-claims.ts";

export interface PurchaseRequest
  extends Pick<SchedulingRequest, "state" | "offerings" | "pods" | "lingering" | "mayBuy" | "mayLaunch" | "options"> {
  now: number;
  /** How long a pod whose place was taken may wait for the rest of its batch to be bound. Not at all, when absent. */
  settleMs?: number;
}

export interface HeldPod {
  pod: Pod;
  /** Why nothing is bought for it, though a pool could. */
  message: string;
}

export interface Purchases extends SchedulingPlan {
  /** These are neither placed nor unschedulable. */
  held: HeldPod[];
  /** As seen in this state. The caller records them. */
  unhelpful: UnhelpfulClaim[];
}

/** What kube-scheduler last said of a pod that it could not place. */
export const schedulerMessageOf = (pod: Pod): string | undefined => findCondition(pod, "PodScheduled")?.message;

export const nothingToBuy = (): Purchases => ({
  ...{ placements: new Map(), claims: [], unschedulable: [], held: [], unhelpful: [] },
  ...{ hourlyPrice: 0, lowerBound: 0 },
});

/** A GPU node joins within minutes of its launch, like any other. After this long, pods that need no GPU stop waiting. */
const GPU_JOIN_MS = 5 * MINUTE;

const hasGpu = (resources: object = {}) => Object.keys(resources).some((name) => name.endsWith("/gpu"));
const needsGpu = (pod: Pod) => hasGpu(podRequests(pod));

/** It may well never be a node. It keeps its own pods until it is one or is deleted, and delays no others. */
const isDoubtful = (claim: NodeClaim) =>
  cannotLaunch(claim) || (trialOf(claim) !== undefined && !isTrue(claim, "Registered"));

function isLateGpuNode(claim: NodeClaim, now: number): boolean {
  if (isTrue(claim, "Registered") || !hasGpu(claim.status?.capacity)) return false;
  return now - Date.parse(findCondition(claim, "Launched")?.lastTransitionTime ?? "") > GPU_JOIN_MS;
}

/** What to buy for the pods: the scheduler's plan, without what has been bought already or has not helped before. */
export function planPurchases(
  request: PurchaseRequest,
  mayUse: (host: ExistingDestination, pod: Pod) => boolean = () => true,
): Purchases {
  const { state, now } = request;
  if (request.pods.length === 0) return nothingToBuy();
  const mayWaitFor = ({ claim }: ExistingDestination, pod: Pod) =>
    !claim || !(isDoubtful(claim) || (isLateGpuNode(claim, now) && !needsGpu(pod)));
  const purchases = planOnce({
    ...request,
    offerings: withSizeBackoffs(state, request.offerings, now, { lastResort: false }),
    mayUse: (host, pod) => mayWaitFor(host, pod) && mayUse(host, pod),
  });
  return withTrials(request, purchases);
}

function planOnce(request: PurchaseRequest & SchedulingRequest): Purchases {
  const { state, now } = request;
  const held = request.pods.flatMap((pod) => waitForDoubtfulClaim(state, pod) ?? []);
  const unhelpful: UnhelpfulClaim[] = [];
  const skipped = new Set(held.map(({ pod }) => pod));
  for (;;) {
    const plan = schedule({ ...request, pods: request.pods.filter((pod) => !skipped.has(pod)) });
    const isEarly = waitsForItsBatch(request, plan);
    const before = skipped.size;
    for (const planned of plan.claims) {
      for (const pod of planned.pods) {
        const message = isEarly(pod)
          ? undefined
          : (whyNotAgain(state, pod, planned, now) ?? whyNoSecondGpuNode(request, pod, planned));
        if (!isEarly(pod)) unhelpful.push(...unfitClaims(state, pod, now));
        if (message) held.push({ pod, message });
        if (message || isEarly(pod)) skipped.add(pod);
      }
    }
    if (skipped.size === before) return { ...plan, held, unhelpful };
  }
}

function waitForDoubtfulClaim(state: ClusterState, pod: Pod): HeldPod | undefined {
  const claim = nominatedClaim(state, pod);
  if (!claim || !isDoubtful(claim)) return undefined;
  const which = cannotLaunch(claim)
    ? `has not launched: ${findCondition(claim, "Launched")?.message}`
    : `tries ${trialOf(claim)} again after a failure`;
  return { pod, message: `it waits for nodeclaim/${claim.metadata.name}, which ${which}` };
}

/** A pod may select a GPU node without asking for a GPU. */
function whyNoSecondGpuNode({ state, now }: PurchaseRequest, pod: Pod, planned: PlannedClaim): string | undefined {
  const claim = planned.instanceType.size.gpu && nominatedClaim(state, pod);
  if (!claim || !isLateGpuNode(claim, now) || planned.pods.some(needsGpu)) return undefined;
  return `it waits for nodeclaim/${claim.metadata.name}, whose Node has not joined yet`;
}

/**
 * Pods that can use only what a pool is backing off from get one claim at a time for each such group, once its wait is
 * over. They are planned apart, so that no other pod depends on that claim.
 */
function withTrials(request: PurchaseRequest, purchases: Purchases): Purchases {
  const { state, now, mayBuy } = request;
  const pods = purchases.unschedulable.filter(({ reason }) => reason === "NoFit").map(({ pod }) => pod);
  // Two plans for one pool would each spend the same limits, so a trial waits for a pass that buys nothing else there.
  const pools = [...state.pools.values()].filter((pool) => !purchases.claims.some((claim) => claim.pool === pool));
  const backoffs = new Map(pools.map((pool) => [pool, pods.length > 0 ? activeSizeBackoffs(state, pool, now) : []]));
  const due = new Set([...backoffs].flatMap(([pool, all]) => all.filter((each) => isTrialDue(state, pool, each, now))));
  if (due.size === 0) return purchases;

  const plan = (mayRepeatSize: boolean) =>
    planOnce({
      ...request,
      pods,
      offerings: withoutSizeBackoffs(request.offerings),
      mayUse: () => false,
      mayBuy: (pool) => ({ claims: Math.min(1, mayBuy?.(pool).claims ?? 1) }),
      mayLaunch: ({ instanceType, offering }, pool) => {
        const covering = backoffsFor(backoffs.get(pool) ?? [], instanceType.name, offering.zone);
        return (
          covering.length > 0 && covering.every((each) => due.has(each) && (mayRepeatSize || each.kind !== "size"))
        );
      },
    });
  const untried = plan(false);
  const tried = untried.claims.length > 0 ? untried : plan(true);
  for (const { claim, pool, instanceType, zone } of tried.claims) {
    const [widest] = backoffsFor(backoffs.get(pool) ?? [], instanceType.name, zone);
    claim.metadata.annotations = { ...claim.metadata.annotations, [TRIAL_ANNOTATION]: widest?.name ?? "" };
  }
  const add = (a?: number, b?: number) => (a === undefined || b === undefined ? undefined : a + b);
  return {
    ...purchases,
    placements: new Map([...purchases.placements, ...tried.placements]),
    claims: [...purchases.claims, ...tried.claims],
    unschedulable: purchases.unschedulable.filter(({ pod }) => !tried.placements.has(pod)),
    hourlyPrice: add(purchases.hourlyPrice, tried.hourlyPrice),
    lowerBound: add(purchases.lowerBound, tried.lowerBound),
  };
}

/**
 * kube-scheduler does not follow our plan: it fills the first Node that is ready with whatever comes first. Who is left
 * over is known only once the other Nodes are there too, and one purchase for them all costs less than one for each.
 */
function waitsForItsBatch({ state, now, settleMs = 0 }: PurchaseRequest, plan: SchedulingPlan): (pod: Pod) => boolean {
  const isSettling = [...plan.placements].some(
    ([pod, { kind }]) => kind === "existing" && !pod.spec?.nodeName && claimsBoughtFor(state, pod).length > 0,
  );
  return (pod) => {
    const claim = isSettling ? nominatedClaim(state, pod) : undefined;
    return claim !== undefined && now - (initializedAt(claim) ?? -Infinity) < settleMs;
  };
}

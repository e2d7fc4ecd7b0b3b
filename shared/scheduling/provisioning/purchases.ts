import { findCondition, initializedAt } from "../../api/conditions.ts";
import type { NodeClaim } from "../../api/nodeclaim.ts";
import type { Pod } from "../../api/objects.ts";
import { isLaunchFailing } from "../../provider/launch/progress.ts";
import type { ClusterState } from "../../state/cluster-state.ts";
import { claimsBoughtFor, nominatedClaim } from "../nominations.ts";
import { schedule } from "../schedule.ts";
import type { ExistingDestination, SchedulingPlan, SchedulingRequest } from "../types.ts";
import { type UnhelpfulClaim, unfitClaims, whyNotAgain } from "./unhelpful-claims.ts";

export interface PurchaseRequest
  extends Pick<SchedulingRequest, "state" | "offerings" | "pods" | "mayBuy" | "options"> {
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

const nothingToBuy = (): Purchases => ({
  ...{ placements: new Map(), claims: [], unschedulable: [], held: [], unhelpful: [] },
  ...{ hourlyPrice: 0, lowerBound: 0 },
});

const isFailing = (claim: NodeClaim | undefined) => claim !== undefined && isLaunchFailing(claim);

/** What to buy for the pods: the scheduler's plan, without what has been bought already or has not helped before. */
export function planPurchases(
  request: PurchaseRequest,
  mayUse: (host: ExistingDestination) => boolean = () => true,
): Purchases {
  const { state, now } = request;
  if (request.pods.length === 0) return nothingToBuy();
  // A claim that cannot launch keeps its own pods until it launches or is given up, and delays no others.
  const held = request.pods.flatMap((pod) => waitForLaunch(state, pod) ?? []);
  const unhelpful: UnhelpfulClaim[] = [];
  const skipped = new Set(held.map(({ pod }) => pod));
  for (;;) {
    const pods = request.pods.filter((pod) => !skipped.has(pod));
    const plan = schedule({ ...request, pods, mayUse: (host) => !isFailing(host.claim) && mayUse(host) });
    const isEarly = waitsForItsBatch(request, plan);
    const before = skipped.size;
    for (const planned of plan.claims) {
      for (const pod of planned.pods) {
        const message = isEarly(pod) ? undefined : whyNotAgain(state, pod, planned, now);
        if (!isEarly(pod)) unhelpful.push(...unfitClaims(state, pod, now));
        if (message) held.push({ pod, message });
        if (message || isEarly(pod)) skipped.add(pod);
      }
    }
    if (skipped.size === before) return { ...plan, held, unhelpful };
  }
}

function waitForLaunch(state: ClusterState, pod: Pod): HeldPod | undefined {
  const claim = nominatedClaim(state, pod);
  if (!claim || !isFailing(claim)) return undefined;
  const cause = findCondition(claim, "Launched")?.message;
  return { pod, message: `it waits for nodeclaim/${claim.metadata.name}, which has not launched: ${cause}` };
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

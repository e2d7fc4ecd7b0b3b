// A NodePool whose pods keep coming and going. Its nodes outlive the pods that they were bought for, and the best layout of
// this moment is not that of the next. So provisioning and consolidation both treat it differently.

import { initializedAt } from "../api/conditions.ts";
import { Label } from "../api/names.ts";
import type { NodeClaim, NodePool, Pod } from "../api/objects.ts";
import { createdAt } from "../api/objects.ts";
import type { ClusterState } from "../model/cluster-state.ts";
import { replacedBy } from "../model/cluster-state.ts";
import { movablePods } from "../model/pods.ts";
import type { Policy } from "../model/policy.ts";
import type { Offerings } from "../model/prices.ts";
import type { Candidate } from "../provider/instance-types/allocate.ts";
import type { NodeOption } from "../scheduling/node-options.ts";
import { costOf, optionsOf } from "../scheduling/node-options.ts";
import { wasBoughtForPods } from "../scheduling/nominations.ts";
import { claimCost, Ledger } from "../scheduling/prices.ts";
import { addTo, isExtended, podRequests, ROUNDING } from "../scheduling/requests.ts";
import type { PlannedClaim } from "../scheduling/types.ts";
import { SECOND } from "../util/clock.ts";
import { groupBy, sum } from "../util/collections.ts";

/** Growth is judged in the time that a node takes to start. Pods that come closer together than this are one scale-up. */
const SHORTEST_STEP_MS = 20 * SECOND;
/** A purchase that is more steps ago than this says nothing about the next. */
const MOST_STEPS = 6;

/** Newest first, the claims that were bought for pods in the last few steps before `now`. */
function recentPurchases(state: ClusterState, pool: NodePool, now: number) {
  const bought = state
    .claimsOf(pool)
    .filter((claim) => wasBoughtForPods(claim) && replacedBy(claim).length === 0 && !state.isLeaving(claim))
    .sort((a, b) => createdAt(b) - createdAt(a));
  const [startMs = 0] = bought.flatMap((claim) => (initializedAt(claim) ?? NaN) - createdAt(claim) || []);
  const stepMs = Math.max(startMs, SHORTEST_STEP_MS);
  return { stepMs, recent: bought.filter((claim) => now - createdAt(claim) < MOST_STEPS * stepMs) };
}

/** Nodes were bought for pods at two different times or more in the last few steps. */
export function isGrowing(state: ClusterState, pool: NodePool, now: number): boolean {
  const { stepMs, recent } = recentPurchases(state, pool, now);
  const [newest] = recent.filter((claim) => now - createdAt(claim) >= stepMs);
  return newest !== undefined && recent.some((claim) => createdAt(newest) - createdAt(claim) >= stepMs);
}

/** The last purchase of a pool that was growing then and still is. Its spare room is for the pods that come next. */
export function boughtForTrend(state: ClusterState, pool: NodePool, now: number): NodeClaim[] {
  const { stepMs, recent } = recentPurchases(state, pool, now);
  const boughtAt = recent[0] && createdAt(recent[0]);
  const isTrend = boughtAt && isGrowing(state, pool, boughtAt) && isGrowing(state, pool, now);
  return isTrend ? recent.filter((claim) => boughtAt - createdAt(claim) < stepMs) : [];
}

export const podsIn = (state: ClusterState, pool: NodePool): Pod[] =>
  state.claimsOf(pool).flatMap((claim) => movablePods(state, claim));

/** It is growing, or pods have come to it in four of the last ten minutes. The least age of a node stands for a minute. */
export function isBusy(
  state: ClusterState,
  pool: NodePool,
  policy: Pick<Policy, "consolidationMinAgeMs">,
  now: number,
): boolean {
  const periods = new Set(
    podsIn(state, pool).map((pod) => Math.floor((now - createdAt(pod)) / policy.consolidationMinAgeMs)),
  );
  return [...periods].filter((period) => period < 10).length >= 4 || isGrowing(state, pool, now);
}

export const priceOfPool = (state: ClusterState, offerings: Offerings, pool: NodePool): number =>
  sum(state.claimsOf(pool), (claim) => claimCost(state, offerings, claim) ?? 0);

/**
 * A size suits a pool if its pods would cost at most `mostLoss` more on it than on the best, and one node is at most
 * `mostShare` of the pool. On the traces, a tighter loss raises the price, and a looser one the time that pods wait.
 */
const SUITABLE = { mostLoss: 0.2, mostShare: 0.3 };
/** The system's share of a node falls little beyond this size, so smaller ones are measured against it in any pool. */
const EFFICIENT_VCPUS = 16;
const RESOURCES = ["cpu", "memory", "pods"];

/**
 * The offerings that suit all of the pool's pods, which kube-scheduler will mix on them. A small node loses too much to the
 * system, one of another shape strands cores or memory, and a huge one cannot be removed without evicting many pods.
 * Undefined while a commitment has room, which is worth more, and where devices such as GPUs decide the size.
 */
export function suitableSizes(
  { state, offerings }: { state: ClusterState; offerings: Offerings },
  pool: NodePool,
  coming: readonly PlannedClaim[] = [],
): ((candidate: Candidate) => boolean) | undefined {
  if (new Ledger({ state, offerings }).unused().size > 0) return undefined;
  const pods = [...podsIn(state, pool), ...coming.flatMap(({ pods }) => pods)];
  const demand = pods.reduce<Record<string, number>>((total, pod) => addTo(total, podRequests(pod)), {});
  if (Object.keys(demand).some(isExtended)) return undefined;
  const mostPrice = SUITABLE.mostShare * (priceOfPool(state, offerings, pool) + sum(coming, costOf));
  const priceOfAllOn = (option: NodeOption) =>
    costOf(option) * Math.max(...RESOURCES.map((it) => (demand[it] ?? 0) / Math.max(option.free[it] ?? 0, ROUNDING)));

  // A pod may need a zone, a capacity type or an architecture, so sizes are compared only within each.
  const places = groupBy(
    optionsOf(state, offerings, pool),
    ({ offering, label }) => `${offering.zone} ${offering.capacityType} ${label(Label.arch)}`,
  );
  const unsuitable = new Set<Candidate["offering"]>();
  for (const options of places.values()) {
    const isSmallEnough = (option: NodeOption) => costOf(option) <= mostPrice;
    const yardsticks = options.filter((it) => isSmallEnough(it) || it.instanceType.size.vCpus <= EFFICIENT_VCPUS);
    const most = (1 + SUITABLE.mostLoss) * Math.min(...yardsticks.map(priceOfAllOn));
    const others = options.filter((option) => !isSmallEnough(option) || priceOfAllOn(option) > most);
    // A small pool has none that suits, and buys what its pods need.
    for (const option of others.length < options.length ? others : []) unsuitable.add(option.offering);
  }
  return ({ offering }) => !unsuitable.has(offering);
}

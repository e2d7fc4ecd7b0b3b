// A node for just the pending pods of a busy NodePool is full when it comes up, and the next pods wait again. Many such
// nodes also cost more than a few that suit the whole pool. So those are bought instead.

import type { NodePool, Pod } from "../../api/objects.ts";
import { createdAt } from "../../api/objects.ts";
import { NO_ZONE } from "../../api/requirements.ts";
import type { Policy } from "../../model/policy.ts";
import type { Candidate } from "../../provider/instance-types/allocate.ts";
import { amountsOf } from "../../scheduling/allocatable.ts";
import { preferredTerms, requiredTerms } from "../../scheduling/node-affinity.ts";
import { costOf } from "../../scheduling/node-options.ts";
import { isOnePerNode } from "../../scheduling/topology-terms.ts";
import type { Destination, PlannedClaim } from "../../scheduling/types.ts";
import { sum } from "../../util/collections.ts";
import { isBusy, isGrowing, priceOfPool, suitableSizes } from "../busy.ts";
import { percentRequested } from "../utilization.ts";
import { afterPlan } from "./buffers.ts";
import type { PurchaseRequest, Purchases } from "./purchases.ts";
import { planPurchases } from "./purchases.ts";

/** With the larger sizes, a purchase may cost this share of the NodePool's price more. That covers a node in each zone. */
const MOST_EXTRA = 0.25;

/** In an emptier pool pods do not wait for lack of room, and more would stand idle too. This bounds all extra purchases together. */
const LEAST_PERCENT = 70;

/** A node of this share of the NodePool is large enough for a trend. Half as much again adds to the price, and saves little waiting. */
const TREND_SHARE = 0.1;

/** The same pods get a node. */
export const forBusyPools = (request: PurchaseRequest, purchases: Purchases, policy: Policy): Purchases =>
  [...new Set(purchases.claims.map(({ pool }) => pool))]
    .filter(
      (pool) =>
        isBusy(request.state, pool, policy, request.now) && percentRequested(request.state, pool) >= LEAST_PERCENT,
    )
    .reduce((plan, pool) => resized(request, plan, pool), purchases);

/** With fewer sizes to choose from, it might get a node that it likes less. */
const ranksNodes = ({ spec }: Pod) => preferredTerms(spec).length > 0 || requiredTerms(spec).length > 1;

/** Spot stays spot, and a zonal node stays zonal. */
const kindOf = (place: Destination | undefined) =>
  place?.kind === "new" && `${place.capacityType} ${place.zone === NO_ZONE}`;

const priceOf = (claims: readonly PlannedClaim[]) => sum(claims, costOf);

const coresOf = ({ instanceType }: Candidate) => instanceType.size.vCpus;

/** The least size of a new node. A pool that keeps growing gets one larger than its pods need, so that the next find room. */
function coresForTrend({ state, now }: PurchaseRequest, pool: NodePool, needed: readonly PlannedClaim[]): number {
  if (!isGrowing(state, pool, now)) return 0;
  const present = sum(state.claimsOf(pool), ({ status }) => amountsOf(status?.capacity ?? {}).cpu ?? 0);
  return Math.min(sum(needed, coresOf) + 1, TREND_SHARE * present);
}

function resized(request: PurchaseRequest, purchases: Purchases, pool: NodePool): Purchases {
  const own = purchases.claims.filter((claim) => claim.pool === pool);
  const pods = own.flatMap((claim) => claim.pods);
  // Where a pod is left without a node, the limits have nothing to spare.
  const mayChange = purchases.unschedulable.length === 0 && !pods.some((pod) => ranksNodes(pod) || isOnePerNode(pod));
  // Pods that are left over from a burst need one purchase after another, but are no sign that more will come.
  const isNew = (pod: Pod) => request.state.claimsOf(pool).every((claim) => createdAt(claim) < createdAt(pod));
  const isSuitable = mayChange && pods.some(isNew) && suitableSizes(request, pool, own);
  if (!isSuitable) return purchases;

  for (const leastCores of new Set([coresForTrend(request, pool, own), 0])) {
    const suits = (size: Candidate) => isSuitable(size) && coresOf(size) >= leastCores;
    const plan = own.every(suits) ? purchases : withOnly(suits, request, purchases, pool);
    if (plan) return plan;
  }
  return purchases;
}

/** The pool's purchase, planned again with fewer sizes. Undefined if that costs too much, or is worse for a pod. */
function withOnly(
  mayLaunch: (size: Candidate) => boolean,
  request: PurchaseRequest,
  purchases: Purchases,
  pool: NodePool,
): Purchases | undefined {
  const { state, offerings, now } = request;
  const own = purchases.claims.filter((claim) => claim.pool === pool);
  const pods = own.flatMap((claim) => claim.pods);
  const isOwn = new Set(pods);
  const others = {
    claims: purchases.claims.filter((claim) => claim.pool !== pool),
    placements: new Map([...purchases.placements].filter(([pod]) => !isOwn.has(pod))),
    unschedulable: [],
  };
  const mayBuy = (each: NodePool) => (each === pool ? (request.mayBuy?.(pool) ?? { claims: Infinity }) : { claims: 0 });
  const again = { ...request, state: afterPlan(state, others, now), pods, mayBuy, mayLaunch };
  const { claims, placements } = planPurchases(again, () => false);
  const isAsGood = pods.every((pod) => kindOf(placements.get(pod)) === kindOf(purchases.placements.get(pod)));
  const most = priceOf(own) + MOST_EXTRA * (priceOfPool(state, offerings, pool) + priceOf(own));
  if (!isAsGood || priceOf(claims) > most) return undefined;
  const all = [...others.claims, ...claims];
  return {
    ...purchases,
    claims: all,
    placements: new Map([...others.placements, ...placements]),
    hourlyPrice: purchases.hourlyPrice && sum(all, ({ hourlyPrice = 0 }) => hourlyPrice),
  };
}

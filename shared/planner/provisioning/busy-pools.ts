// A node for just the pending pods of a busy NodePool is full when it comes up, and the next pods wait again. Many such
// nodes also cost more than a few that suit the whole pool. So those are bought instead.

import { Annotation } from "../../api/names.ts";
import type { NodeClaim, NodePool, Pod } from "../../api/objects.ts";
import { createdAt } from "../../api/objects.ts";
import { NO_ZONE } from "../../api/requirements.ts";
import { isSpot } from "../../model/cluster-state.ts";
import type { Policy } from "../../model/policy.ts";
import type { Candidate } from "../../provider/instance-types/allocate.ts";
import type { Market } from "../../provider/instance-types/market.ts";
import { departuresOf } from "../../scheduling/departures.ts";
import { Limits, totalCapacity } from "../../scheduling/limits.ts";
import { preferredTerms, requiredTerms } from "../../scheduling/node-affinity.ts";
import { costOf } from "../../scheduling/node-options.ts";
import { isOnePerNode } from "../../scheduling/topology-terms.ts";
import type { Destination, PlannedClaim } from "../../scheduling/types.ts";
import { groupBy, sum } from "../../util/collections.ts";
import { isBusy, isGrowing, priceOfPool, suitableSizes } from "../busy.ts";
import { percentRequested } from "../utilization.ts";
import { afterPlan } from "./buffers.ts";
import type { PurchaseRequest, Purchases } from "./purchases.ts";
import { planPurchases } from "./purchases.ts";

/** With the larger sizes, a purchase may cost this share of the NodePool's price more. That covers a node in each zone. */
const MOST_EXTRA = 0.25;

/** In an emptier pool pods do not wait for lack of room, and more would stand idle too. This bounds all extra purchases together. */
const LEAST_PERCENT = 70;

/** A node of this share of the NodePool is large enough for a trend. From 7% to 13%, the price differs by under 1%. */
const TREND_SHARE = 0.1;

/** Azure's names for the vCPUs of all families together. */
const REGIONAL_QUOTAS = { "on-demand": "cores", spot: "lowprioritycores" };

type BusyRequest = PurchaseRequest & Pick<Market, "quota">;

/** The same pods get a node. */
export const forBusyPools = (request: BusyRequest, purchases: Purchases, policy: Policy): Purchases =>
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
const coresIn = (claims: readonly NodeClaim[]) => totalCapacity(claims).cpu ?? 0;

/** The least size of a new node. A pool that keeps growing gets one larger than its pods need, so that the next find room. */
function coresForTrend({ state, now }: PurchaseRequest, pool: NodePool, needed: readonly PlannedClaim[]): number {
  if (!isGrowing(state, pool, now)) return 0;
  return Math.min(sum(needed, coresOf) + 1, TREND_SHARE * coresIn(state.claimsOf(pool)));
}

function resized(request: BusyRequest, purchases: Purchases, pool: NodePool): Purchases {
  const own = purchases.claims.filter((claim) => claim.pool === pool);
  const pods = own.flatMap((claim) => claim.pods);
  // Where a pod is left without a node, the limits have nothing to spare.
  const mayChange = purchases.unschedulable.length === 0 && !pods.some((pod) => ranksNodes(pod) || isOnePerNode(pod));
  // Pods that are left over from a burst need one purchase after another, but are no sign that more will come.
  const lastBoughtAt = Math.max(...request.state.claimsOf(pool).map(createdAt));
  const isNew = (pod: Pod) => createdAt(pod) > lastBoughtAt;
  const isSuitable = mayChange && pods.some(isNew) && suitableSizes(request, pool, own);
  if (!isSuitable) return purchases;

  for (const leastCores of new Set([coresForTrend(request, pool, own), 0])) {
    const suits = (size: Candidate) => isSuitable(size) && coresOf(size) >= leastCores;
    const plan = own.every(suits) ? purchases : withOnly(suits, request, purchases, pool);
    if (plan) return plan;
  }
  return purchases;
}

const hasRelaxedMinValues = ({ claim }: PlannedClaim) =>
  claim.metadata.annotations?.[Annotation.minValuesRelaxed] === "true";

/** Room that no pod has asked for must not take the last of a limit or a quota, which another pod may need. */
function fitsTwice(request: BusyRequest, claims: readonly PlannedClaim[]): boolean {
  const limits = new Limits({ ...request, mayBuy: undefined }, departuresOf(request));
  for (const claim of [...claims, ...claims]) {
    if (limits.exceededBy(claim.pool, claim)) return false;
    limits.take(limits.usesOf(claim.pool, claim));
  }
  return [...groupBy(claims, ({ capacityType }) => capacityType)].every(([capacityType, own]) => {
    const { limit = Infinity, used = 0 } = request.quota?.get(REGIONAL_QUOTAS[capacityType]) ?? {};
    // Azure's figure is some minutes old.
    const ofCluster = request.state.claims.filter((claim) => isSpot(claim) === (capacityType === "spot"));
    return Math.max(used, coresIn(ofCluster)) + 2 * sum(own, coresOf) <= limit;
  });
}

/** The pool's purchase, planned again with fewer sizes. Undefined if that costs too much, or is worse for a pod. */
function withOnly(
  mayLaunch: (size: Candidate) => boolean,
  request: BusyRequest,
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
  const all = [...others.claims, ...claims];
  const isLessFlexible = claims.some(hasRelaxedMinValues) && !own.some(hasRelaxedMinValues);
  if (!isAsGood || isLessFlexible || priceOf(claims) > most || !fitsTwice(request, all)) return undefined;
  return {
    ...purchases,
    claims: all,
    placements: new Map([...others.placements, ...placements]),
    hourlyPrice: purchases.hourlyPrice && sum(all, ({ hourlyPrice = 0 }) => hourlyPrice),
  };
}

// A node for just the pending pods of a busy NodePool is full when it comes up, and the next pods wait again. Many such
// nodes also cost more than a few that suit the whole pool. So those are bought, with room for what is coming if it grows.

import type { NodePool, Pod } from "../../api/objects.ts";
import { NO_ZONE } from "../../api/requirements.ts";
import { isPending } from "../../model/pods.ts";
import type { Policy } from "../../model/policy.ts";
import { preferredTerms, requiredTerms } from "../../scheduling/node-affinity.ts";
import { costOf } from "../../scheduling/node-options.ts";
import { claimsBoughtFor } from "../../scheduling/nominations.ts";
import { spareCopy } from "../../scheduling/pod-groups.ts";
import { claimCost } from "../../scheduling/prices.ts";
import type { Destination, PlannedClaim } from "../../scheduling/types.ts";
import { sum } from "../../util/collections.ts";
import { isBusy, priceOfPool, recentGrowth, suitableSizes } from "../busy.ts";
import { afterPlan } from "./buffers.ts";
import type { PurchaseRequest, Purchases } from "./purchases.ts";
import { planPurchases } from "./purchases.ts";

/** The room may cost this share of the NodePool's price. On the traces, pods then wait 8% less for 0.5% more. */
const MOST_ROOM = 0.03;
/** With the larger sizes, a purchase may cost this share of the NodePool's price more. That covers a node in each zone. */
const MOST_EXTRA = 0.25;

/** The same pods get a node, and no node is bought that has none of them. */
export const forBusyPools = (request: PurchaseRequest, purchases: Purchases, policy: Policy): Purchases =>
  [...new Set(purchases.claims.map(({ pool }) => pool))]
    .filter((pool) => isBusy(request.state, pool, policy, request.now))
    .reduce((plan, pool) => enlarged(request, plan, pool), purchases);

/** With fewer sizes to choose from, it might get a node that it likes less. */
const ranksNodes = ({ spec }: Pod) => preferredTerms(spec).length > 0 || requiredTerms(spec).length > 1;

/** Spot stays spot, and a zonal node stays zonal. */
const kindOf = (place: Destination | undefined) =>
  place?.kind === "new" && `${place.capacityType} ${place.zone === NO_ZONE}`;

const priceOf = (claims: readonly PlannedClaim[]) => sum(claims, costOf);

function enlarged(request: PurchaseRequest, purchases: Purchases, pool: NodePool): Purchases {
  const { state, offerings, now } = request;
  const own = purchases.claims.filter((claim) => claim.pool === pool);
  const pods = own.flatMap((claim) => claim.pods);
  // A pod that is moved, or that lost its place to another, is no new demand.
  const arrivals = own.flatMap(({ pods, zone }) =>
    pods.filter((pod) => isPending(pod) && claimsBoughtFor(state, pod).length === 0).map((pod) => ({ pod, zone })),
  );
  // Where a pod is left without a node, the limits have nothing to spare.
  if (purchases.unschedulable.length > 0) return purchases;
  const poolPrice = priceOfPool(state, offerings, pool);
  const growth = sum(recentGrowth(state, pool, now), (claim) => claimCost(state, offerings, claim) ?? 0);
  const room = arrivals.length > 0 ? Math.min(growth / 2, MOST_ROOM * poolPrice) : 0;

  const isReal = new Set(pods);
  const others = {
    claims: purchases.claims.filter((claim) => claim.pool !== pool),
    placements: new Map([...purchases.placements].filter(([pod]) => !isReal.has(pod))),
    unschedulable: [],
  };
  const again = {
    ...request,
    state: afterPlan(state, others, now),
    mayBuy: (each: NodePool) => (each === pool ? (request.mayBuy?.(pool) ?? { claims: Infinity }) : { claims: 0 }),
    mayLaunch: pods.some(ranksNodes) ? undefined : suitableSizes(request, pool, own),
  };
  const most = Math.floor((pods.length * room) / priceOf(own));
  for (const count of new Set([most, 0])) {
    const copies = Array.from({ length: count }, (_, at) => arrivals[at % arrivals.length] ?? [])
      .flat()
      .map(({ pod, zone }) => spareCopy({ ...pod, metadata: { ...pod.metadata, uid: undefined } }, zone));
    const claims = planPurchases({ ...again, pods: [...pods, ...copies] }, () => false)
      .claims.map((claim) => ({ ...claim, pods: claim.pods.filter((pod) => isReal.has(pod)) }))
      .filter((claim) => claim.pods.length > 0);
    const placed = claims.flatMap((claim) => claim.pods.map((pod) => [pod, claim] as const));
    const isAsGood =
      placed.length === pods.length &&
      placed.every(([pod, claim]) => kindOf(claim) === kindOf(purchases.placements.get(pod)));
    if (!isAsGood || priceOf(claims) > priceOf(own) + MOST_EXTRA * (poolPrice + priceOf(own))) continue;
    const all = [...others.claims, ...claims];
    return {
      ...purchases,
      claims: all,
      placements: new Map([...others.placements, ...placed]),
      hourlyPrice: purchases.hourlyPrice && sum(all, ({ hourlyPrice = 0 }) => hourlyPrice),
    };
  }
  return purchases;
}

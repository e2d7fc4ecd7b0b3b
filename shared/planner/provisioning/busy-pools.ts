// A node for just the pending pods of a busy NodePool is full when it comes up, and the next pods wait again. Many such
// nodes also cost more than a few that suit the whole pool. So those are bought instead.

import type { NodePool, Pod } from "../../api/objects.ts";
import { NO_ZONE } from "../../api/requirements.ts";
import type { Policy } from "../../model/policy.ts";
import { preferredTerms, requiredTerms } from "../../scheduling/node-affinity.ts";
import { costOf } from "../../scheduling/node-options.ts";
import { isOnePerNode } from "../../scheduling/topology-terms.ts";
import type { Destination, PlannedClaim } from "../../scheduling/types.ts";
import { sum } from "../../util/collections.ts";
import { isBusy, priceOfPool, suitableSizes } from "../busy.ts";
import { percentRequested } from "../utilization.ts";
import { afterPlan } from "./buffers.ts";
import type { PurchaseRequest, Purchases } from "./purchases.ts";
import { planPurchases } from "./purchases.ts";

/** With the larger sizes, a purchase may cost this share of the NodePool's price more. That covers a node in each zone. */
const MOST_EXTRA = 0.25;

/** In an emptier pool pods do not wait for lack of room, and more would stand idle too. This bounds all extra purchases together. */
const LEAST_PERCENT = 70;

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

function resized(request: PurchaseRequest, purchases: Purchases, pool: NodePool): Purchases {
  const { state, offerings, now } = request;
  const own = purchases.claims.filter((claim) => claim.pool === pool);
  const pods = own.flatMap((claim) => claim.pods);
  // Where a pod is left without a node, the limits have nothing to spare.
  const mayChange = purchases.unschedulable.length === 0 && !pods.some((pod) => ranksNodes(pod) || isOnePerNode(pod));
  const suits = mayChange && suitableSizes(request, pool, own);
  if (!suits || own.every(suits)) return purchases;

  const isOwn = new Set(pods);
  const others = {
    claims: purchases.claims.filter((claim) => claim.pool !== pool),
    placements: new Map([...purchases.placements].filter(([pod]) => !isOwn.has(pod))),
    unschedulable: [],
  };
  const mayBuy = (each: NodePool) => (each === pool ? (request.mayBuy?.(pool) ?? { claims: Infinity }) : { claims: 0 });
  const again = { ...request, state: afterPlan(state, others, now), pods, mayBuy, mayLaunch: suits };
  const { claims, placements } = planPurchases(again, () => false);
  const isAsGood = pods.every((pod) => kindOf(placements.get(pod)) === kindOf(purchases.placements.get(pod)));
  const most = priceOf(own) + MOST_EXTRA * (priceOfPool(state, offerings, pool) + priceOf(own));
  if (!isAsGood || priceOf(claims) > most) return purchases;
  const all = [...others.claims, ...claims];
  return {
    ...purchases,
    claims: all,
    placements: new Map([...others.placements, ...placements]),
    hourlyPrice: purchases.hourlyPrice && sum(all, ({ hourlyPrice = 0 }) => hourlyPrice),
  };
}

import { Label } from "../../api/names.ts";
import type { NodePool } from "../../api/objects.ts";
import { keyOf, namesOf } from "../../api/objects.ts";
import type { ClusterState } from "../../model/cluster-state.ts";
import { offeringsAtRates } from "../../model/prices.ts";
import type { World } from "../../model/world.ts";
import { roundedSaving } from "../../planner/consolidation/cost.ts";
import { repack } from "../../planner/consolidation/repack.ts";
import { withoutLocalMounts } from "../../planner/pod-loss.ts";
import { requestedPercents } from "../../planner/utilization.ts";
import { roomOn } from "../../scheduling/kube-scheduler.ts";
import { Ledger } from "../../scheduling/prices.ts";
import { withQuotaReturned } from "../../simulation/azure.ts";
import { DAY } from "../../util/clock.ts";
import { memoized } from "../../util/collections.ts";
import { count } from "../../util/words.ts";
import { withSpareRoom } from "../buffers.ts";
import { forecast } from "../forecast.ts";
import { withoutNodeHolds, withoutPoolHolds } from "./holds.ts";
import { billedFor, clusterBill, isBilled } from "./shares.ts";
import { type Simulator, type Suggestion, suggest } from "./suggestions.ts";

/** Money is in US dollars, with overlays and rates. What could not be worked out is null, and `unknownBecause` says why. */
export interface PoolCost {
  nodePool: string;
  /** Every VM that is billed counts, and every one that is about to be launched. */
  nodes: number;
  /** Those of `nodes` that are being removed or replaced. */
  leaving: number;
  hourlyPrice: number | null;
  listHourlyPrice: number | null;
  diskHourlyPrice: number | null;
  /** Of what the nodes can allocate, DaemonSets' pods included. */
  requestedPercent: { cpu: number | null; memory: number | null };
  /** If nothing blocked repacking. An estimate, and never above `hourlyPrice`. */
  achievableHourlyPrice: number | null;
  suggestions: Suggestion[];
  unknownBecause: string | null;
}

/** Repacked nodes take the place of the present ones, so the quota that those use is theirs to use again. */
const repackingIn = memoized((world: World) => {
  const launched = world.state.claims.filter(({ status }) => status?.providerID);
  const returned = { ...world, market: withQuotaReturned(world.market, launched) };
  // A pod's local volume is a reason why its node stays, which a suggestion prices. It must not make every figure unknown.
  const state = withoutLocalMounts(withSpareRoom(returned));
  return { state, offerings: offeringsAtRates(returned), options: world.policy, now: world.now };
});

/** For the suggestions of all pools together. It is half of what one preview may take. */
const SUGGESTIONS_EFFORT = 600_000;

export interface Achievable {
  pools: ReadonlyMap<string, number | undefined>;
  unusedHourlyPrice: number;
  simulator: Simulator;
}

/**
 * By pool, the price at rest if nothing blocked consolidation: no policy, budget, PDB or annotation. What a move must save
 * still counts, and so does what each Karpenter is able to find. Undefined if the cluster is too large to simulate.
 */
export function achievablePrices(world: World, pools: readonly NodePool[]): Achievable | undefined {
  const { state, market } = world;
  if (market === "unknown" || !state.knows("pods") || !state.knows("nodes")) return undefined;
  const free = withoutPoolHolds(withoutNodeHolds(state, state.claims), namesOf(pools));
  const { end, world: settled } = forecast({ ...world, state: free }, [], { forMs: DAY });
  if (end === "effort") return undefined;
  const priceOf = (pool: NodePool) => billedFor(settled, settled.state.claimsOf(pool)).hourlyPrice ?? undefined;
  let effort = SUGGESTIONS_EFFORT;
  const priceAtRest = (changed: ClusterState) => {
    const timeline = effort > 0 ? forecast({ ...world, state: changed }, [], { forMs: DAY, effort }) : undefined;
    effort -= timeline?.effort ?? 0;
    return timeline?.end === "effort" ? undefined : timeline?.hourlyPrice;
  };
  return {
    pools: new Map(pools.map((pool) => [keyOf(pool), priceOf(pool)])),
    unusedHourlyPrice: clusterBill(settled).unusedHourlyPrice,
    simulator: { state, priceAtRest },
  };
}

/** Without `achievable`, the price of packing the pool's pods afresh stands in, which consolidation may not reach. */
export function poolCost(world: World, pool: NodePool, achievable?: Achievable): PoolCost {
  const [request, simulated] = [repackingIn(world), achievable?.pools.get(keyOf(pool))];
  const { state, offerings, options } = request;
  const claims = state.claimsOf(pool).filter((claim) => isBilled(state, claim));
  const staying = claims.filter((claim) => !state.isLeaving(claim));
  const seesPods = state.knows("pods") && state.knows("nodes");
  const percents = requestedPercents(
    state,
    seesPods ? claims.flatMap((claim) => state.nodeOf(claim) ?? []) : [],
    roomOn,
  );
  const percentOf = (resource: string) => (percents.has(resource) ? Math.round(percents.get(resource) ?? 0) : null);
  const cost: PoolCost = {
    nodePool: pool.metadata.name,
    ...billedFor(world, claims),
    leaving: claims.length - staying.length,
    requestedPercent: { cpu: percentOf("cpu"), memory: percentOf("memory") },
    achievableHourlyPrice: null,
    suggestions: [],
    unknownBecause: null,
  };
  if (claims.length === 0) return { ...cost, achievableHourlyPrice: 0 };
  if (cost.hourlyPrice === null) {
    const unpriced = claims.filter((claim) => billedFor(world, [claim]).hourlyPrice === null);
    const size = unpriced[0]?.metadata.labels?.[Label.instanceType] ?? "one that is not launched yet";
    return { ...cost, unknownBecause: `there is no price for ${count(unpriced.length, "node")}, such as ${size}` };
  }
  if (!seesPods) return { ...cost, unknownBecause: "you may not list pods or Nodes, so nothing can be repacked" };

  // The pods of such a node are not known yet, or what it says of them is stale.
  const unsettled = staying.filter((claim) => !state.isWorking(claim));
  const { plan, hourlyPrice: added = NaN } = repack(state, offerings, pool, options, unsettled);
  const kept = new Ledger({ state, offerings, without: new Set(namesOf(claims)) }).ofClaims(unsettled).vms;
  const saving = added - kept - (plan.hourlyPrice ?? NaN);
  const repacked = Math.max((billedFor(world, staying).hourlyPrice ?? NaN) - saving, 0);
  const achievableHourlyPrice = plan.unschedulable.length > 0 ? NaN : Math.min(simulated ?? repacked, cost.hourlyPrice);
  if (Number.isNaN(achievableHourlyPrice)) {
    const [stuck] = plan.unschedulable;
    const unknownBecause = stuck
      ? `pod ${keyOf(stuck.pod)} would fit on no new node: ${stuck.pools[0] ? `the NodePool ${stuck.pools[0].message}` : stuck.message}`
      : "a size that repacking would buy has no price";
    return { ...cost, unknownBecause };
  }
  return {
    ...cost,
    achievableHourlyPrice: roundedSaving(achievableHourlyPrice) ?? null,
    suggestions: suggest(request, pool, staying, cost.hourlyPrice - achievableHourlyPrice, achievable?.simulator),
  };
}

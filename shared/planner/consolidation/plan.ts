// From a cluster to the moves that should start now, and for every other node the reason why it stays.

import { initializedAt } from "../../api/conditions.ts";
import { isHealthy } from "../../api/node-health.ts";
import type { NodePool } from "../../api/objects.ts";
import { createdAt, type Node, type Pod } from "../../api/objects.ts";
import { movablePods, podsToProvision } from "../../model/pods.ts";
import { DEFAULT_POLICY, UPSTREAM_POLICY } from "../../model/policy.ts";
import { daemonsOf } from "../../scheduling/daemon-sets.ts";
import { roomOn } from "../../scheduling/kube-scheduler.ts";
import { claimCost } from "../../scheduling/prices.ts";
import { prepare, schedule } from "../../scheduling/schedule.ts";
import { MINUTE } from "../../util/clock.ts";
import { addToList, getOrCreate, sum } from "../../util/collections.ts";
import type { Steps } from "../../util/steps.ts";
import { withoutPauses } from "../../util/steps.ts";
import { allowanceOf } from "../budgets/allowance.ts";
import { eligibilityOf } from "./candidates.ts";
import { nodeWeight, type PoolTotals } from "./cost.ts";
import { nextToGo } from "./next-to-go.ts";
import { PoolPlan } from "./pool-plan.ts";
import { RemovalSimulation } from "./simulation.ts";
import { consolidationPolicyOf } from "./timer.ts";
import type { Candidate, ConsolidationMove, ConsolidationPlan, ConsolidationRequest } from "./types.ts";
import { countReplicas } from "./workloads.ts";

const NODES_BETWEEN_PAUSES = 100;
/** By then kube-scheduler has tried a pod on a node more than once. */
const VERDICT_AFTER_MS = 5 * MINUTE;

export const emptyPlan = (): ConsolidationPlan => ({
  moves: [],
  kept: new Map(),
  next: new Set(),
  eligible: { Empty: 0, Underutilized: 0 },
  effort: 0,
});

export const planConsolidation = (request: ConsolidationRequest): ConsolidationPlan =>
  withoutPauses(consolidationSteps(request));

export function* consolidationSteps(request: ConsolidationRequest): Steps<ConsolidationPlan> {
  const { state, offerings, only, now, lookAhead = [] } = request;
  const plan = emptyPlan();
  // The state makes each of its joins when it is first needed, and all at once they take too long.
  for (const join of [
    () => state.nodes,
    () => state.claims,
    () => state.podsOn(state.claims[0]),
    () => daemonsOf(state),
  ]) {
    join();
    yield;
  }
  yield* prepare(state, offerings);
  const { arriving, nominated } = arrivals(request);
  yield;

  const found = new Map<NodePool, Map<ConsolidationMove["cause"], Candidate[]>>();
  const soon = new Map<NodePool, Candidate[]>();
  const emptied = new Map<NodePool, Candidate[]>();
  for (const [at, claim] of state.claims.entries()) {
    const pool = state.poolOf(claim);
    const mayGo = only?.has(claim.metadata.name) ?? true;
    if (!pool || (!mayGo && movablePods(state, claim).length > 0)) continue;
    const eligibility = eligibilityOf(request, claim, pool, nominated);
    const candidate = "kept" in eligibility ? eligibility.early : eligibility.candidate;
    if (candidate?.pods.length === 0 && (!mayGo || "kept" in eligibility)) addToList(emptied, pool, candidate);
    if (!mayGo) continue;
    if ("kept" in eligibility) {
      plan.kept.set(claim.metadata.name, eligibility.kept);
    } else {
      const byCause = getOrCreate(found, pool, () => new Map());
      addToList(byCause, eligibility.cause, eligibility.candidate);
      if (eligibility.cause !== "DaemonSetRoom") plan.eligible[eligibility.cause]++;
    }
    if (candidate && lookAhead.includes(pool.metadata.name)) addToList(soon, pool, candidate);
    if (at % NODES_BETWEEN_PAUSES === 0) yield;
  }
  const pools = [...new Set([...found.keys(), ...soon.keys()])];
  if (pools.length === 0) return plan;

  const simulation = new RemovalSimulation(
    {
      ...request,
      // For a move that raises the price, whose bound must hold whichever size is launched. Others set their own.
      options: { ...request.options, priceMargin: 0 },
      thresholds: request.thresholds ?? (state.isStandalone ? DEFAULT_POLICY : UPSTREAM_POLICY),
    },
    {
      arriving,
      replicas: yield* countReplicas(state),
      hosts: new Map(pools.map((pool) => [pool, hostsOf(request, pool)])),
      totals: new Map(
        pools
          .filter((pool) => consolidationPolicyOf(pool) === "Balanced")
          .map((pool) => [pool, totalsOf(request, pool)]),
      ),
    },
  );
  yield;
  // An empty node goes with no eviction once its time is over, so the pods of another are not moved onto it.
  for (const [pool, own] of emptied) if (allowanceOf(state, pool, "Empty", now).limit > 0) simulation.keepEmpty(own);
  for (const [pool, candidates] of soon)
    for (const { name } of yield* nextToGo(simulation, pool, candidates)) plan.next.add(name);
  const poolPlans = [...found].map(([pool, candidates]) => new PoolPlan(simulation, pool, candidates, plan));
  // Empty nodes go first, in all pools, so that no other move counts on their room.
  for (const each of poolPlans) yield each.removeEmpty();
  for (const each of poolPlans) yield* each.makeRoomForDaemonSets();
  for (const [at, each] of poolPlans.entries())
    yield* each.consolidate((simulation.request.thresholds.searchEffort - simulation.effort) / (poolPlans.length - at));
  return { ...plan, effort: simulation.effort };
}

/** The pods that need a node and will get one that is ready. Those that need a purchase are provisioning's matter. */
export function arrivals({ state, offerings, options, now }: ConsolidationRequest) {
  const pods = podsToProvision(state, now);
  const arriving: Pod[] = [];
  const nominated = new Map<string, Pod>();
  if (pods.length === 0) return { arriving, nominated };
  for (const [pod, place] of schedule({ state, offerings, options, pods, mayBuy: () => ({ claims: 0 }) }).placements) {
    if (place.kind === "new" || place.isStarting) continue;
    // We think that it fits there, but kube-scheduler has not bound it. It must not keep the node for ever.
    const bothSince = Math.max(createdAt(pod), (place.claim && initializedAt(place.claim)) || 0);
    if (!pod.spec?.nodeName && now - bothSince > VERDICT_AFTER_MS) continue;
    arriving.push(pod);
    nominated.set(place.name, pod);
  }
  return { arriving, nominated };
}

function hostsOf({ state }: ConsolidationRequest, pool: NodePool): Node[] {
  return state
    .claimsOf(pool)
    .filter((claim) => state.isInitialized(claim) && !state.isLeaving(claim))
    .flatMap((claim) => state.nodeOf(claim) ?? [])
    .filter((node) => isHealthy(node) && !node.spec?.unschedulable)
    .map((node) => ({ node, cores: roomOn(state, node).cpu ?? 0 }))
    .sort((a, b) => b.cores - a.cores)
    .map(({ node }) => node);
}

export function totalsOf({ state, offerings }: ConsolidationRequest, pool: NodePool): PoolTotals {
  const claims = state.claimsOf(pool).filter((claim) => !state.isLeaving(claim));
  return {
    price: sum(claims, (claim) => claimCost(state, offerings, claim) ?? 0),
    weight: sum(claims, (claim) => nodeWeight(movablePods(state, claim))),
  };
}

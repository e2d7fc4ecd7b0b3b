// kube-scheduler gives each pod the emptiest node, so every node of a busy NodePool keeps a few pods and none can be removed
// cheaply. Soft taints make it fill the older nodes first. The newer ones then hold only what fits nowhere else, and
// scale-downs and rollouts drain them without an eviction. A node that is next to go is filled last, whatever its age.

import { CONSOLIDATION_TAINT, FILL_TAINTS, Label } from "../../api/names.ts";
import type { Node, NodeClaim, NodePool } from "../../api/objects.ts";
import { createdAt, keyOf } from "../../api/objects.ts";
import { workloadOf } from "../../api/pods.ts";
import { isSameTaint } from "../../api/taints.ts";
import { type ClusterState, replacedBy } from "../../model/cluster-state.ts";
import { boundPodsOf } from "../../scheduling/bound-pods.ts";
import { viewOf } from "../../scheduling/daemon-sets.ts";
import { existingNodes } from "../../scheduling/existing-nodes.ts";
import { roomOn } from "../../scheduling/kube-scheduler.ts";
import { metBy, preferredTerms } from "../../scheduling/node-affinity.ts";
import { crowdedPods, isAwaitingPods, poolServing } from "../../scheduling/nominations.ts";
import { claimCost } from "../../scheduling/prices.ts";
import { largestOf, podRequests, ROUNDING } from "../../scheduling/requests.ts";
import { ENOUGH_DOMAINS } from "../../scheduling/separation.ts";
import { preferredTopologyTermsOf, termId } from "../../scheduling/topology-terms.ts";
import { MINUTE } from "../../util/clock.ts";
import { groupBy, memoized, sum } from "../../util/collections.ts";
import { hasTaint, setTaint } from "../actions.ts";
import { isFrozen } from "../budgets/freeze.ts";
import { isBusy, podsIn } from "../busy.ts";
import type { Decision, Planning } from "../planning.ts";
import { isRebalancing } from "../rebalance.ts";
import { consolidatableAt, hasTimer, isConsolidating } from "./timer.ts";

/** The share of a pool's price that is tainted. From a third to all of it, the traces differ by under 1%. */
const STEERED_SHARE = 0.5;
/** It bounds the writes when a large pool turns busy. */
const MOST_STEERED = 100;

/** So long before its removal, a node's room is no longer kept open for preferences. A moment later it is gone anyway. */
const ABOUT_TO_GO_MS = MINUTE;

const OURS = [...FILL_TAINTS, CONSOLIDATION_TAINT];

export function steeredPools({ state, pools, policy, now }: Planning): NodePool[] {
  // Ours would cancel it out, whether it is a roll's or an admin's.
  const hasOtherSoftTaint = [...state.nodes.values()].some(({ spec }) =>
    spec?.taints?.some((taint) => taint.effect === "PreferNoSchedule" && !OURS.some((it) => isSameTaint(it, taint))),
  );
  const isSteered = (pool: NodePool) =>
    isConsolidating(pool) && !isFrozen(pool, now, "Empty") && isBusy(state, pool, policy, now);
  return hasOtherSoftTaint ? [] : pools.filter(isSteered);
}

/** The Nodes of all other pools lose the taints. */
export function steerPods(
  planning: Planning,
  steered: readonly NodePool[],
  next: ReadonlySet<string>,
  out: Decision,
): void {
  const { state } = planning;
  const taints = new Map(steered.flatMap((pool) => taintsIn(planning, pool, next)));
  for (const node of [...state.nodes.values()].filter((each) => !state.isLeaving(each)))
    out.inOrder(...FILL_TAINTS.map((taint, at) => setTaint(node, taint, at < (taints.get(node) ?? 0))));
}

/** How many of the taints each Node gets. */
function taintsIn(planning: Planning, pool: NodePool, next: ReadonlySet<string>): [Node, number][] {
  const { state, offerings, now } = planning;
  const priceOf = (claim: NodeClaim) => claimCost(state, offerings, claim) ?? 0;
  const isNext = (claim: NodeClaim) => Number(next.has(keyOf(claim)));
  const inFillOrder = state
    .claimsOf(pool)
    .filter((claim) => state.isWorking(claim) && !state.isLeaving(claim))
    .sort((a, b) => isNext(a) - isNext(b) || createdAt(a) - createdAt(b) || priceOf(b) - priceOf(a));
  const steered = inFillOrder.slice(ENOUGH_DOMAINS).slice(-MOST_STEERED).reverse();
  const most = Math.min(STEERED_SHARE * sum(inFillOrder, priceOf), sum(steered, priceOf));
  // Only where a pod would start `consolidateAfter` again is there anything to gain.
  const isAboutToGo = (claim: NodeClaim) =>
    next.has(keyOf(claim)) && hasTimer(pool) && consolidatableAt(claim, pool) <= now + ABOUT_TO_GO_MS;
  const open = openNodes(state, pool, inFillOrder, isAboutToGo);
  const isWanted = wantedNodes(planning, pool);
  // The successor of a replica that was evicted to part it from the others needs the nodes that were opened for it.
  const mostOn = (node: Node) =>
    isRebalancing(pool, now) ? FILL_TAINTS.filter((it) => hasTaint(node, it)).length : Infinity;
  let before = 0;
  return steered.flatMap((claim) => {
    const [node, taints] = [state.nodeOf(claim), Math.ceil(FILL_TAINTS.length * (1 - before / most))];
    before += priceOf(claim);
    return node && taints > 0 && !open.has(node) && !isWanted(claim, node)
      ? [[node, Math.min(taints, mostOn(node))]]
      : [];
  });
}

/**
 * A taint outweighs a pod's own preferences, and the next pod is bound before we see it. So one Node stays open in each
 * zone and capacity type, and three do in all: the first with room for any of the pool's pods, or else the roomiest.
 * One that is about to go is the last choice.
 */
function openNodes(
  state: ClusterState,
  pool: NodePool,
  inFillOrder: readonly NodeClaim[],
  isAboutToGo: (claim: NodeClaim) => boolean,
): Set<Node> {
  const { cpu = 0, memory = 0 } = [...new Set(podsIn(state, pool).map(podRequests))].reduce(
    (a, b) => largestOf(a, b),
    {},
  );
  const shareFree = memoized((node: Node) => {
    const room = roomOn(state, node);
    return Math.min(1, room.pods ?? 0, (room.cpu ?? 0) / (cpu || ROUNDING), (room.memory ?? 0) / (memory || 1));
  });
  const roomiestFirst = (claims: NodeClaim[]) =>
    claims.flatMap((claim) => state.nodeOf(claim) ?? []).sort((a, b) => shareFree(b) - shareFree(a));
  const ranked = [inFillOrder.filter((it) => !isAboutToGo(it)), inFillOrder.filter(isAboutToGo)].flatMap(roomiestFirst);
  const places = groupBy(
    ranked,
    ({ metadata: { labels } }) => `${labels?.[Label.zone]} ${labels?.[Label.capacityType]}`,
  );
  const open = new Set([...places.values()].flatMap((nodes) => nodes.slice(0, 1)));
  for (const node of ranked) if (open.size < ENOUGH_DOMAINS) open.add(node);
  return open;
}

/** The Nodes that pods wait for, prefer, or need to be apart. */
function wantedNodes({ state, offerings, policy, now }: Planning, pool: NodePool) {
  const nodes = existingNodes(state, offerings);
  const crowded = crowdedPods(nodes, now, policy).filter(({ pod }) => poolServing(state, pod) === pool);
  const lacking = [...new Map(crowded.map((each) => [termId(each.term), each])).values()];
  const all = policy.preferencePolicy === "Ignore" ? [] : podsIn(state, pool).filter(({ spec }) => spec?.affinity);
  const pods = [...new Map(all.map((pod) => [workloadOf(pod), pod])).values()];
  const preferences = pods
    .flatMap(({ spec }) => preferredTerms(spec))
    .filter((preference) => nodes.all.some((node) => metBy(node, [preference]).length === 0));
  const attractions = pods
    .flatMap((pod) => preferredTopologyTermsOf(pod).affinity.filter(({ weight }) => weight > 0))
    .map(({ topologyKey, selector }) => ({
      topologyKey,
      domains: new Set(
        boundPodsOf(nodes)
          .selectedBy(selector)
          .map(({ node }) => node.label(topologyKey)),
      ),
    }));
  return (claim: NodeClaim, node: Node): boolean => {
    const view = viewOf(node);
    return (
      isAwaitingPods(state, claim, now) ||
      replacedBy(claim).some((name) => state.claim(name)) ||
      metBy(view, preferences).length > 0 ||
      attractions.some(({ topologyKey, domains }) => domains.has(view.label(topologyKey))) ||
      lacking.some(({ term, domains }) => !domains.has(view.label(term.topologyKey) ?? ""))
    );
  };
}

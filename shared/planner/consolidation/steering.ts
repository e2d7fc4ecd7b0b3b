// kube-scheduler gives each pod the emptiest node, so every node of a busy NodePool keeps a few pods and none can be removed
// cheaply. Soft taints make it fill the older nodes first. The newer ones then hold only what fits nowhere else, and
// scale-downs and rollouts drain them without an eviction.

import { FILL_TAINTS, ROLL_TAINT } from "../../api/names.ts";
import type { Node, NodeClaim, NodePool } from "../../api/objects.ts";
import { createdAt } from "../../api/objects.ts";
import { replacedBy } from "../../model/cluster-state.ts";
import { viewOf } from "../../scheduling/daemon-sets.ts";
import { existingNodes } from "../../scheduling/existing-nodes.ts";
import { metBy, preferredTerms } from "../../scheduling/node-affinity.ts";
import { crowdedPods, isAwaitingPods, poolServing } from "../../scheduling/nominations.ts";
import { claimCost } from "../../scheduling/prices.ts";
import { ENOUGH_DOMAINS } from "../../scheduling/separation.ts";
import { termId } from "../../scheduling/topology-terms.ts";
import { sum } from "../../util/collections.ts";
import { hasTaint, setTaint } from "../actions.ts";
import { isBusy, podsIn } from "../busy.ts";
import type { Decision, Planning } from "../planning.ts";
import { isConsolidating } from "./timer.ts";

/** The share of a pool's price that is tainted. From a third to all of it, the traces differ by under 1%. */
const STEERED_SHARE = 0.5;
/** It bounds the writes when a large pool turns busy. */
const MOST_STEERED = 100;

export function steerPods(planning: Planning, out: Decision): void {
  const { state, pools, policy, now } = planning;
  // The newest nodes are just where the pods of a roll should go.
  const isRolling = [...state.nodes.values()].some((node) => hasTaint(node, ROLL_TAINT));
  const busy = isRolling ? [] : pools.filter((pool) => isConsolidating(pool) && isBusy(state, pool, policy, now));
  const taints = new Map(busy.flatMap((pool) => taintsIn(planning, pool)));
  for (const node of [...state.nodes.values()].filter((each) => !state.isLeaving(each)))
    out.inOrder(...FILL_TAINTS.map((taint, at) => setTaint(node, taint, at < (taints.get(node) ?? 0))));
}

/** How many of the taints each Node gets. The oldest three get none, so that replicas have nodes to be apart on. */
function taintsIn(planning: Planning, pool: NodePool): [Node, number][] {
  const { state, offerings } = planning;
  const priceOf = (claim: NodeClaim) => claimCost(state, offerings, claim) ?? 0;
  const newestFirst = state
    .claimsOf(pool)
    .filter((claim) => state.isWorking(claim) && !state.isLeaving(claim))
    .sort((a, b) => createdAt(b) - createdAt(a) || priceOf(a) - priceOf(b));
  const steered = newestFirst.slice(0, -ENOUGH_DOMAINS).slice(0, MOST_STEERED);
  const most = Math.min(STEERED_SHARE * sum(newestFirst, priceOf), sum(steered, priceOf));
  const isWanted = wantedNodes(planning, pool);
  let before = 0;
  return steered.flatMap((claim) => {
    const [node, taints] = [state.nodeOf(claim), Math.ceil(FILL_TAINTS.length * (1 - before / most))];
    before += priceOf(claim);
    return node && taints > 0 && !isWanted(claim, node) ? [[node, taints]] : [];
  });
}

/** A taint outweighs a pod's own preferences. So a Node that pods wait for, prefer, or need to be apart gets none. */
function wantedNodes({ state, offerings, policy, now }: Planning, pool: NodePool) {
  const crowded = crowdedPods(existingNodes(state, offerings), now, policy).filter(
    ({ pod }) => poolServing(state, pod) === pool,
  );
  const lacking = [...new Map(crowded.map((each) => [termId(each.term), each])).values()];
  const pods = policy.preferencePolicy === "Ignore" ? [] : podsIn(state, pool);
  const specs = new Map(pods.map(({ spec }) => [spec?.affinity?.nodeAffinity, spec]));
  const views = [...state.nodes.values()].map(viewOf);
  const preferences = [...specs.values()]
    .flatMap((spec) => preferredTerms(spec))
    .filter((preference) => views.some((view) => metBy(view, [preference]).length === 0));
  return (claim: NodeClaim, node: Node): boolean =>
    isAwaitingPods(state, claim, now) ||
    replacedBy(claim).some((name) => state.claim(name)) ||
    metBy(viewOf(node), preferences).length > 0 ||
    lacking.some(({ term, domains }) => !domains.has(node.metadata.labels?.[term.topologyKey] ?? ""));
}

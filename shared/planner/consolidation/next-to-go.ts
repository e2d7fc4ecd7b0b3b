// A node that gets a pod starts its `consolidateAfter` again, and kube-scheduler gives pods to just the nodes that are
// worth removing. This finds them before their time is over, so that new pods can be steered away from them.

import type { NodePool } from "../../api/objects.ts";
import type { Steps } from "../../util/steps.ts";
import { allowanceOf } from "../budgets/allowance.ts";
import type { BudgetReason } from "../budgets/rules.ts";
import type { RemovalSimulation } from "./simulation.ts";
import type { Candidate } from "./types.ts";

/** Each takes a simulation. */
const MOST_TRIED = 10;

/** Nodes that could go together now, if `consolidateAfter` were over and the budgets had no other move to wait for. */
export function* nextToGo(
  simulation: RemovalSimulation,
  pool: NodePool,
  candidates: readonly Candidate[],
): Steps<Candidate[]> {
  const { state, now } = simulation.request;
  const mayGo = (reason: BudgetReason) => allowanceOf(state, pool, reason, now).limit > 0;
  const empty = mayGo("Empty") ? candidates.filter(({ pods }) => pods.length === 0) : [];
  if (!mayGo("Underutilized")) return empty;
  const costShareOf = (node: Candidate) => simulation.costs.ofEvicting([node]).cost / simulation.savedBy([node]);
  const cheapestFirst = candidates
    .filter((each) => each.pods.length > 0 && !simulation.isSpokenFor(each.node))
    .map((node) => ({ node, costShare: costShareOf(node) }))
    .filter(({ costShare }) => costShare <= 1)
    .sort((a, b) => a.costShare - b.costShare);
  const avoid = new Set(empty.map(({ node }) => node.metadata.name));
  let best: { nodes: readonly Candidate[]; net: number } = { nodes: [], net: 0 };
  for (const { node } of cheapestFirst.slice(0, MOST_TRIED)) {
    const option = yield* simulation.remove([...best.nodes, node], { avoid, toBeat: best.net });
    if (!option.refusal && option.net > best.net) best = option;
  }
  return [...empty, ...best.nodes];
}

// One round of consolidation: review the last moves, search, and begin the moves that have stayed worth making.

import { findCondition } from "../../api/conditions.ts";
import { CONSOLIDATION_TAINT } from "../../api/names.ts";
import type { Node, NodeClaim, NodePool } from "../../api/objects.ts";
import { keyOf } from "../../api/objects.ts";
import type { BlockerReason } from "../../model/blocker.ts";
import type { ClusterState } from "../../model/cluster-state.ts";
import { MINUTE } from "../../util/clock.ts";
import { merged } from "../../util/json.ts";
import type { Write } from "../actions.ts";
import { annotate, setTaint } from "../actions.ts";
import { BUDGET_REASONS } from "../budgets/rules.ts";
import { nextBudgetChange } from "../budgets/timeline.ts";
import type { Move } from "../disruptions.ts";
import { begin, objectionTo } from "../plan.ts";
import type { Decision, Method, Planning } from "../planning.ts";
import { bufferVeto, withBufferPods } from "./buffers.ts";
import { isMarkedForLater } from "./candidates.ts";
import { consolidationSteps } from "./plan.ts";
import type { NewHold, RecentMoves } from "./recent-moves.ts";
import { RECENT_MOVES_ANNOTATION, recentMovesOf, reviewMoves, withMove } from "./recent-moves.ts";
import { steeredPools, steerPods } from "./steering.ts";
import { consolidatableAt, leadOf } from "./timer.ts";
import type { ConsolidationMove, ConsolidationPlan } from "./types.ts";
import type { Validated } from "./validation.ts";
import { advanceValidations } from "./validation.ts";

/** These end with time, as when a back-off runs out, and no watch tells of that. */
const PASSING_REASONS: readonly BlockerReason[] = [
  "Budget",
  "BackingOff",
  "Blocked",
  "Nominated",
  "Waiting",
  "NotExamined",
];
const RECHECK_MS = { passing: MINUTE, lasting: 5 * MINUTE };

export interface ConsolidationFindings {
  plan: ConsolidationPlan;
  validated: Validated;
  /** The moves to begin. */
  due: readonly ConsolidationMove[];
  /** What went wrong with earlier moves, and is now left alone. */
  backoffs: { pool: NodePool; hold: NewHold }[];
  /** Those of the due moves that the cluster no longer allows, once `beginMoves` has run. */
  objections: { move: ConsolidationMove; why: string }[];
}

export const consolidate: Method = function* (planning, out) {
  yield* findMoves(planning, out) ?? [];
  // The moves of one search share no node and no room with each other, but may with a roll that begins in this decision.
  if (out.consolidation && !out.disruptions?.moves.length) beginMoves(out.consolidation)(planning, out);
};

/** A search takes seconds in a large cluster. So the controller runs it alone, and then `beginMoves` on a fresh state. */
export const findMoves: Method = function* (planning, out) {
  const { policy, memory, only, now } = planning;
  const { state, backoffs } = reviewPastMoves(withBufferPods(planning), out);
  const request = {
    ...planning.placement,
    state,
    thresholds: policy,
    round: memory.round,
    leadMs: policy.consolidationValidationMs,
    only,
    veto: bufferVeto(planning),
  };
  const steered = only ? [] : steeredPools(planning);
  const plan = yield* consolidationSteps({ ...request, lookAhead: steered.map(keyOf) });
  const validated = advanceValidations(planning, plan);
  const due = validated.overdue
    ? (yield* consolidationSteps({ ...request, only: validated.overdue, leadMs: 0 })).moves
    : validated.due;
  out.consolidation = { plan, validated, due, backoffs, objections: [] };
  // A move that waits to be confirmed must be found again, so the next search looks at the same nodes.
  out.remember({ validations: validated.validations, round: memory.round + Number(plan.moves.length === 0) });
  if (!only) {
    for (const node of stayingNodes(state, plan)) out.inOrder(setTaint(node, CONSOLIDATION_TAINT, false));
    steerPods(planning, steered, plan.next, out);
  }

  const reasons = new Set([...plan.kept.values()].flat().map(({ reason }) => reason));
  out.poll(RECHECK_MS[PASSING_REASONS.some((reason) => reasons.has(reason)) ? "passing" : "lasting"]);
  out.wake(validated.nextAt);
  for (const pool of planning.pools) {
    for (const claim of reasons.has("ConsolidateAfter") ? state.claimsOf(pool) : [])
      out.wake(consolidatableAt(claim, pool) - leadOf(pool, request.leadMs));
    for (const reason of reasons.has("Budget") ? BUDGET_REASONS : []) out.wake(nextBudgetChange(pool, reason, now));
  }
};

/** Returns the state as it is once the outcomes have been written. */
function reviewPastMoves({ state, offerings, policy, now }: Planning, out: Decision) {
  const backoffs: ConsolidationFindings["backoffs"] = [];
  const pools = [...state.pools.values()].map((pool) => {
    const outcome = state.isStandalone
      ? reviewMoves(pool, { state, offerings, now, backoffMs: policy.consolidationBackoffMs })
      : undefined;
    if (!outcome) return pool;
    backoffs.push(...outcome.newHolds.map((hold) => ({ pool, hold })));
    out.inOrder(remember(pool, outcome.recent));
    return merged(pool, {
      metadata: { annotations: { [RECENT_MOVES_ANNOTATION]: JSON.stringify(outcome.recent) } },
    }) as NodePool;
  });
  return { backoffs, state: backoffs.length > 0 ? state.with({ pools }) : state };
}

const remember = (pool: NodePool, recent: RecentMoves): Write[] =>
  annotate("pools", pool, { [RECENT_MOVES_ANNOTATION]: JSON.stringify(recent) }, true);

/**
 * The tainted nodes that are no longer to be removed, or that a budget now keeps. Not in a pool that is draining a node:
 * the evicted pods and their PDBs then make the later nodes look blocked, just when the taint is needed.
 */
function stayingNodes(state: ClusterState, { moves, kept }: ConsolidationPlan): Node[] {
  const planned = new Set(moves.flatMap(({ claims, later }) => [...claims, ...later]));
  const consolidated = state.claims.filter(
    (claim) => findCondition(claim, "DisruptionReason")?.reason === "Underutilized",
  );
  const inMidStep = new Set(consolidated.map((claim) => state.poolOf(claim)));
  return [...state.nodes.values()].filter(isMarkedForLater).filter((node) => {
    const claim = state.claimOf(node);
    if (!claim) return true;
    const [why] = kept.get(keyOf(claim)) ?? [];
    const isStillToGo = planned.has(claim) || why?.reason === "Leaving" || why?.reason === "Waiting";
    return !isStillToGo && !inMidStep.has(state.poolOf(claim));
  });
}

/** Begins the due moves of a search that may have looked at an earlier state. */
export const beginMoves =
  ({ due, objections, backoffs }: ConsolidationFindings): Method =>
  (planning, out) => {
    const { state, now } = due.length > 0 ? withBufferPods(planning) : planning;
    const begun: Move[] = [];
    const remembered = new Set(backoffs.map(({ pool }) => keyOf(pool)));
    for (const found of due) {
      const { cause, claims, message, hourlySaving, later } = found;
      const [name, pool] = [keyOf(found.pool), state.pools.get(keyOf(found.pool))];
      // One annotation remembers a pool's moves, so it takes one write a pass.
      if (!pool || (cause !== "Empty" && remembered.has(name))) continue;
      const move = { cause, claims, message, hourlySaving, replacements: found.replacements.map(({ claim }) => claim) };
      const why = objectionTo(planning, move, begun);
      if (why) {
        objections.push({ move: found, why });
        continue;
      }
      begun.push(move);
      if (cause !== "Empty") remembered.add(name);
      // kube-scheduler puts an evicted pod on the emptiest node, which is just the one that is removed next.
      const steering = later.flatMap((claim) => setTaint(state.nodeOf(claim), CONSOLIDATION_TAINT, true));
      // Remembered first: after a crash the move goes on or is called off, and either way its outcome must be reviewed.
      const first = (replacements: NodeClaim[]) =>
        cause === "Empty"
          ? []
          : [
              ...steering,
              ...remember(pool, withMove(recentMovesOf(pool), found, { state, replacements, startedAt: now })),
            ];
      out.actions.push(begin(planning, move, first));
    }
  };

// Disruptions: which rolls begin, how those under way go on, and the writes for both.

import { createHash } from "node:crypto";
import { Annotation, DISRUPTED_TAINT, ROLL_TAINT } from "../api/names.ts";
import type { Draft, Node, NodeClaim } from "../api/objects.ts";
import { isDeleting, keyOf, namesOf } from "../api/objects.ts";
import { kindOfBlocker } from "../model/blocker.ts";
import { classNameOfPool } from "../model/cluster-state.ts";
import { SCHEDULING_KINDS } from "../model/kinds.ts";
import { limitExceededBy } from "../scheduling/limits.ts";
import { MINUTE, timestamp } from "../util/clock.ts";
import type { Action, Write } from "./actions.ts";
import { annotate, deleteClaim, event, setConditions, setTaint } from "./actions.ts";
import { nodeBlockers } from "./blockers.ts";
import { budgetBlocker, budgetReasonOf } from "./budgets/allowance.ts";
import { nextBudgetChange } from "./budgets/timeline.ts";
import type { Disruption, Move } from "./disruptions.ts";
import { DISRUPTION_ANNOTATION, disruptionOf, disruptionsOf } from "./disruptions.ts";
import { hasDrifted } from "./drift/claim-drift.ts";
import { expiresSoon } from "./expiry.ts";
import { activeBackoff, launchAllowance, launchTarget } from "./launch-backoff.ts";
import { BLOCKED_CONDITION } from "./placement.ts";
import type { Method, Planning } from "./planning.ts";
import type { DisruptionStep } from "./progress.ts";
import { needsTaint, nextStep } from "./progress.ts";
import type { RemovalCause } from "./removal.ts";
import { removalOf } from "./removal.ts";
import type { RollCandidate } from "./roll.ts";
import { expiryStartsOf, planRoll } from "./roll.ts";
import { endSurges, startSurges } from "./surge.ts";

/** A pass stays short in a large pool. The next one goes on. */
const MOST_TAINTS_AT_ONCE = 200;
/** A PDB can block thousands of nodes, and an event on each would drown all others. */
const MOST_EVENTS = 20;
/** The alphabet of Kubernetes' generated names. It has no vowels, so that none spells a word. */
const NAME_CHARACTERS = "bcdfghjklmnpqrstvwxz2456789";

export interface DisruptionPlan {
  /** One for each disruption that is under way. */
  steps: DisruptionStep[];
  /** To begin now. */
  moves: Move[];
  /** The claims that are due to be replaced, and have not begun. */
  candidates: RollCandidate[];
  /** When each claim becomes a candidate for its age. */
  expiryStarts: ReadonlyMap<NodeClaim, number>;
  /** The claims whose Nodes are to have `ROLL_TAINT`, so that no evicted pod lands on a node that is replaced next. */
  avoided: ReadonlySet<NodeClaim>;
}

const isRoll = (cause: RemovalCause | undefined) => cause === "Drifted" || cause === "Expired";

/** Unless it `simulates`, nothing begins, and where pods would go is taken from what our controller last found. */
export function planDisruptions(planning: Planning, simulates: boolean): DisruptionPlan {
  const { state, now } = planning;
  const going = new Set<NodeClaim>();
  const steps = disruptionsOf(state).map((disruption) => {
    const step = nextStep(planning, disruption, going, simulates);
    for (const claim of step.action === "finish" ? disruption.claims : []) going.add(claim);
    return step;
  });

  const pools = [...state.pools.values()].filter((pool) => !isDeleting(pool) && classNameOfPool(pool) !== undefined);
  const expiryStarts = new Map(pools.flatMap((pool) => [...expiryStartsOf(planning, pool)]));
  const goingNext = state.claims.filter(
    (claim) => !isDeleting(claim) && (hasDrifted(state, claim) || expiresSoon(claim, expiryStarts.get(claim), now)),
  );
  const alsoGoing = new Set(namesOf(goingNext));
  const rolls = pools.map((pool) => planRoll(planning, pool, expiryStarts, alsoGoing, simulates));
  const moves = rolls.flatMap((roll) => roll.moves);

  const rolled = steps.flatMap(({ disruption }) => (isRoll(disruption.record.cause) ? disruption.claims : []));
  const isRolling =
    rolled.length > 0 ||
    moves.some(({ cause }) => isRoll(cause)) ||
    state.claims.some((claim) => isDeleting(claim) && isRoll(removalOf(claim)?.cause));
  const avoided = new Set(isRolling && state.isStandalone ? [...goingNext, ...rolled] : []);
  return { steps, moves, candidates: rolls.flatMap((roll) => roll.candidates), expiryStarts, avoided };
}

export const disrupt: Method = (planning, out) => {
  const { state, policy, now } = planning;
  const plan = planDisruptions(
    planning,
    SCHEDULING_KINDS.every((kind) => state.knows(kind)),
  );
  out.disruptions = plan;

  const acting = new Set(
    [...plan.moves, ...plan.steps.flatMap((step) => (step.action === "wait" ? [] : step.disruption))].flatMap(
      ({ claims }) => claims,
    ),
  );
  const steer = (node: Node, claim = state.claimOf(node)) =>
    isDeleting(claim ?? node) ? [] : setTaint(node, ROLL_TAINT, claim !== undefined && plan.avoided.has(claim));
  const steering = [...state.nodes.values()].flatMap((node) => steer(node)).slice(0, MOST_TAINTS_AT_ONCE);
  for (const write of steering) out.inOrder([write]);
  endSurges(planning, out);
  for (const step of plan.steps) out.inOrder(writesOf(planning, step));
  for (const move of plan.moves) out.actions.push(begin(planning, move));

  // Only we can know that a node's pods would be stranded, so that blocker is kept on the claim.
  const blockers = new Map([
    ...plan.candidates.map(({ claim, blockers }) => [claim, blockers] as const),
    ...plan.steps.flatMap(({ disruption, blockers }) => disruption.claims.map((claim) => [claim, blockers] as const)),
  ]);
  let events = 0;
  for (const claim of state.claims.filter((each) => !isDeleting(each) && !acting.has(each))) {
    const own = blockers.get(claim) ?? [];
    const message = own.find(({ reason }) => reason === "Unschedulable")?.message;
    const verdict = message ? ({ status: "True", reason: "PodsWouldNotSchedule", message } as const) : null;
    const told = own.find((blocker) => !["Budget", "Limits", "NodePool"].includes(kindOfBlocker(blocker)));
    out.inOrder(
      setConditions(claim, { [BLOCKED_CONDITION]: verdict }, now),
      told && events++ < MOST_EVENTS ? event("normal", claim, "DisruptionBlocked", told.message) : [],
    );
  }

  // Pods and PDBs change too often to follow.
  out.poll(
    plan.steps.length > 0
      ? policy.terminationPollMs
      : plan.candidates.length > 0
        ? 2 * policy.terminationPollMs
        : MINUTE,
  );
  for (const at of plan.expiryStarts.values()) out.wake(at);
  for (const step of plan.steps) if (step.action === "wait") out.wake(step.until);
  for (const pool of new Set([...blockers.keys()].flatMap((claim) => state.poolOf(claim) ?? []))) {
    out.wake(nextBudgetChange(pool, "Drifted", now));
    out.wake(Date.parse(activeBackoff(state, pool, now)?.retryAt ?? ""));
  }
};

/** Replacements come first. Were the old claims marked first, provisioning would buy for their pods as well. */
export function begin(
  planning: Planning,
  move: Move,
  first: (replacements: NodeClaim[]) => Write[] = () => [],
): Action {
  const { state, now } = planning;
  const { cause, message, hourlySaving } = move;
  const claims = move.claims.flatMap((claim) => state.claim(keyOf(claim)) ?? []);
  // Each claim names all the others, so the names are needed before any exists.
  const drafts = move.replacements.map((draft, at) =>
    withName(draft, `${claims[0]?.metadata.uid} ${namesOf(claims)} ${now} ${at}`),
  );
  const record = { cause, message, hourlySaving, claims: namesOf(claims), replacements: namesOf(drafts) };
  const creations = drafts.map((draft): Write => {
    const pool = state.poolOf(draft);
    const annotations = {
      ...draft.metadata.annotations,
      [Annotation.replaces]: record.claims.join(),
      [Annotation.rollTarget]: pool ? launchTarget(state, pool) : "",
      [DISRUPTION_ANNOTATION]: JSON.stringify(record),
    };
    return { type: "CreateClaim", draft: { ...draft, metadata: { ...draft.metadata, annotations } }, reason: cause };
  });
  return { writes: [...first(drafts), ...creations, ...mark(planning, { record, claims })], begins: move };
}

function withName({ metadata, spec }: Draft<NodeClaim>, seed: string): NodeClaim {
  const bytes = [...createHash("sha256").update(seed).digest().subarray(0, 5)];
  const suffix = bytes.map((byte) => NAME_CHARACTERS[byte % NAME_CHARACTERS.length]).join("");
  return { metadata: { ...metadata, name: `${metadata.generateName}${suffix}` }, spec };
}

/** The record goes first, so that a taint is never left without one that explains it. */
function mark({ state, now }: Planning, { record, claims }: Pick<Disruption, "record" | "claims">): Write[] {
  const DisruptionReason = { status: "True", reason: record.cause, message: record.cause } as const;
  return [
    ...claims.flatMap((claim) => [
      ...annotate("claims", claim, { [DISRUPTION_ANNOTATION]: JSON.stringify(record) }),
      ...(needsTaint(state, claim)
        ? setTaint(state.nodeOf(claim), { ...DISRUPTED_TAINT, timeAdded: timestamp(now) }, true)
        : []),
    ]),
    ...claims.flatMap((claim) => setConditions(claim, { DisruptionReason, [BLOCKED_CONDITION]: null }, now)),
  ];
}

function writesOf(planning: Planning, step: DisruptionStep): Write[] {
  const { state, now } = planning;
  const { record, claims, replacements } = step.disruption;
  const untaint = (claim: NodeClaim) => setTaint(state.nodeOf(claim), DISRUPTED_TAINT, false);
  switch (step.action) {
    case "wait":
      return [];
    case "mark":
      return mark(planning, step.disruption);
    // In a pool with `replicas` the Nodes have had no taint so far.
    case "surge":
      return claims.flatMap((claim) => [
        ...setTaint(state.nodeOf(claim), { ...DISRUPTED_TAINT, timeAdded: timestamp(now) }, true),
        ...startSurges(state, claim, now),
      ]);
    case "pause":
      return claims.flatMap(untaint);
    case "finish": {
      const { cause, message, hourlySaving } = record;
      const replacedBy = record.replacements.length > 0 ? record.replacements : undefined;
      return claims.flatMap((claim) => [
        ...deleteClaim(claim, { cause, message, replacedBy, hourlySaving, deadline: step.deadline }),
        ...event("normal", claim, "DisruptionTerminating", `Disrupting NodeClaim: ${cause}`),
      ]);
    }
    // The records on the old claims go last: while one is left, the next pass takes up what this one did not get to.
    case "callOff":
      return [
        ...replacements.flatMap((claim) =>
          step.keep.includes(claim)
            ? annotate("claims", claim, { [Annotation.replaces]: null, [DISRUPTION_ANNOTATION]: null })
            : deleteClaim(claim, step.why),
        ),
        ...claims.flatMap((claim) => [
          ...untaint(claim),
          ...setConditions(claim, { DisruptionReason: null }, now),
          ...annotate("claims", claim, { [DISRUPTION_ANNOTATION]: null }),
          ...event("normal", claim, "DisruptionCalledOff", `the node stays; ${step.why.message}`),
        ]),
      ];
  }
}

/** Why a move that was found in an earlier state may not begin in this one, beside the moves that have `begun` in this pass. */
export function objectionTo(
  planning: Planning,
  { cause, claims, replacements }: Move,
  begun: readonly Move[] = [],
): string | undefined {
  const { state, now } = planning;
  const gone = claims.find(({ metadata }) => state.claim(metadata.name)?.metadata.uid !== metadata.uid);
  if (gone) return `${gone.metadata.name} is gone`;
  for (const { metadata } of claims) {
    const claim = state.claim(metadata.name);
    const pool = claim && state.poolOf(claim);
    if (!claim || !pool) return `the NodePool of ${metadata.name} is gone`;
    if (state.isLeaving(claim) || disruptionOf(state, claim)) return `${metadata.name} is already being disrupted`;
    const budget = planning.allowance(pool, budgetReasonOf(cause));
    const taken = begun.flatMap((move) => move.claims).filter((each) => state.poolOf(each) === pool).length;
    if (claims.filter((each) => state.poolOf(each) === pool).length > budget.allowed - taken) {
      return budgetBlocker(budget, now)?.message ?? "the budget allows fewer nodes";
    }
    const [blocker] = nodeBlockers(state, claim, cause, now);
    if (blocker) return blocker.message;
  }
  for (const draft of replacements as NodeClaim[]) {
    const pool = state.poolOf(draft);
    if (!pool) return "the NodePool of a replacement is gone";
    const { claims: mayLaunch, because } = launchAllowance(state, pool, now);
    if (replacements.filter((each) => state.poolOf(each as NodeClaim) === pool).length > mayLaunch) return because;
    // Each move of a search was planned as if the others had bought nothing.
    const moves = [...begun, { claims, replacements }];
    const going = new Set(moves.flatMap((move) => namesOf(move.claims)));
    const after = [
      ...state.claimsOf(pool).filter((each) => !state.isLeaving(each) && !going.has(keyOf(each))),
      ...moves.flatMap((move) => move.replacements as NodeClaim[]).filter((each) => state.poolOf(each) === pool),
    ];
    if (limitExceededBy(after, pool, planning.offerings)) return `NodePool ${keyOf(pool)} would be above its limits`;
  }
  return undefined;
}

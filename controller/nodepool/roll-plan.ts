import { findCondition } from "../../shared/api/conditions.ts";
import { Annotation } from "../../shared/api/names.ts";
import type { NodeClaim } from "../../shared/api/nodeclaim.ts";
import { createdAt } from "../../shared/api/objects.ts";
import type { Cause } from "../runtime/retire.ts";
import { isDrifted, isInitialized, type Members, type Pair } from "./members.ts";

export interface RollInput {
  members: Members;
  /** A digest of what new claims would be built from. */
  target: string;
  /** How many more nodes the budgets let drift take now. */
  allowed: number;
  /** How many more claims `limits.nodes` has room for. */
  room: number;
  hasReadyNode(claim: NodeClaim): boolean;
  /** A replacement created before this moment has had its time to become a working node. */
  overdueBefore: number;
}

export interface RollPlan {
  /** Sets an old claim's mark, or removes it. */
  marks: { claim: NodeClaim; target: string | null }[];
  /** Replacements that are of no use. */
  discard: { claim: NodeClaim; cause: Cause }[];
  /** Old claims whose replacement works. At most `allowed` of them may go. */
  finish: Pair[];
  /** Drifted claims, longest drifted first, of which `starts` may be given a replacement. */
  candidates: NodeClaim[];
  starts: number;
  /** Old claims whose replacement failed. While there is one, no other replacement starts. */
  failed: NodeClaim[];
}

/** The next step in replacing a pool's drifted claims, new node first. */
export function planRoll(input: RollInput): RollPlan {
  const { members, target, allowed, room } = input;
  const plan: RollPlan = { marks: [], discard: [], finish: [], candidates: [], starts: 0, failed: [] };
  for (const pair of members.pairs) planPair(pair, input, plan);

  const paired = new Set(members.pairs.map(({ old }) => old));
  for (const claim of members.replicas.filter((claim) => !paired.has(claim))) {
    const attempted = markOf(claim);
    if (isDrifted(claim) && attempted === target) plan.failed.push(claim);
    else if (isDrifted(claim) && isInitialized(claim)) plan.candidates.push(claim);
    // A failure counts only against the target that it had: a corrected class or pool deserves a new try.
    if (attempted !== undefined && !(isDrifted(claim) && attempted === target))
      plan.marks.push({ claim, target: null });
  }
  plan.candidates.sort((a, b) => driftedAt(a) - driftedAt(b) || createdAt(a) - createdAt(b));
  // Each pair has spoken for one node of the budget.
  const starts = Math.min(allowed - members.pairs.length, room, plan.candidates.length);
  plan.starts = plan.failed.length > 0 ? 0 : Math.max(starts, 0);
  return plan;
}

function planPair(pair: Pair, { hasReadyNode, overdueBefore }: RollInput, plan: RollPlan): void {
  const { old, replacement } = pair;
  const discard = (reason: string, message: string) =>
    plan.discard.push({ claim: replacement, cause: { reason, message } });
  const attempted = isDrifted(old) ? (replacement.metadata.annotations?.[Annotation.rollTarget] ?? "") : undefined;
  if (markOf(old) !== attempted) plan.marks.push({ claim: old, target: attempted ?? null });

  if (!isDrifted(old)) discard("RollCalledOff", `${old.metadata.name} is no longer drifted`);
  // Were it kept, it would be replaced in its turn, and so on without end.
  else if (isDrifted(replacement))
    discard("ReplacementDrifted", "it is drifted, like the claim that it was to replace");
  else if (isInitialized(replacement) && hasReadyNode(replacement)) plan.finish.push(pair);
  else if (!isInitialized(replacement) && createdAt(replacement) < overdueBefore) {
    discard("ReplacementTimeout", "it did not become a working node in time");
  }
}

const markOf = (claim: NodeClaim) => claim.metadata.annotations?.[Annotation.replacementAttempted];
const driftedAt = (claim: NodeClaim) => Date.parse(findCondition(claim, "Drifted")?.lastTransitionTime ?? "");

import { initializedAt } from "../../api/conditions.ts";
import type { NodeClaim } from "../../api/objects.ts";
import { keyOf } from "../../api/objects.ts";
import type { Memory, World } from "../../model/world.ts";
import { consolidatableAt } from "./timer.ts";
import type { ConsolidationMove, ConsolidationPlan } from "./types.ts";

export interface Validated {
  /** The moves whose nodes have all been worth removing for long enough. */
  due: ConsolidationMove[];
  /** The moves that are seen for the first time, in part or whole. */
  proposed: ConsolidationMove[];
  /** The claims that were about to go, and no longer are. */
  rejected: { name: string; cause: ConsolidationMove["cause"] }[];
  /** For the next search. */
  validations: Memory["validations"];
  /** When the next of the other moves will be due. Infinity if there is none. */
  nextAt: number;
  /** Set when moves keep gaining new nodes and so never come due: the names of the claims that have waited enough. */
  overdue?: ReadonlySet<string>;
}

/**
 * Holds a move until each of its nodes has been chosen by every search for a while. A rollout empties nodes for
 * moments, and a scale-down that is still going on would be consolidated twice. A restart only makes the wait longer.
 */
export function advanceValidations(
  { memory, policy, now }: Pick<World, "memory" | "policy" | "now">,
  { moves, kept }: Pick<ConsolidationPlan, "moves" | "kept">,
): Validated {
  const { consolidationValidationMs: validationMs, consolidationMinAgeMs: minAgeMs } = policy;
  const before = memory.validations;
  // A node of a later step keeps its turn while the steps before it are under way.
  const chosen = new Map(
    [...before].filter(([name, { isHeld }]) => !isHeld && kept.get(name)?.[0]?.reason === "Waiting"),
  );
  const result: Validated = { due: [], proposed: [], rejected: [], nextAt: Infinity, validations: chosen };
  const overdue = new Set<string>();
  const hasEmpty = moves.some(({ cause }) => cause === "Empty");
  for (const move of moves) {
    const { cause, claims, later, pool } = move;
    const dueAtOf = (claim: NodeClaim) => {
      const known = before.get(keyOf(claim));
      const ofAgeAt = cause === "Underutilized" ? (initializedAt(claim) ?? now) + minAgeMs : 0;
      return Math.max(
        known?.cause === cause ? known.dueAt : Math.max(now + validationMs, ofAgeAt),
        consolidatableAt(claim, pool),
      );
    };
    const times = claims.map(dueAtOf);
    const isHeld = Math.max(...times) > now;
    for (const claim of later) chosen.set(keyOf(claim), { cause, dueAt: dueAtOf(claim), isHeld: false });
    for (const claim of claims) chosen.set(keyOf(claim), { cause, dueAt: dueAtOf(claim), isHeld });
    if (claims.some((claim) => !before.has(keyOf(claim)))) result.proposed.push(move);
    if (!isHeld) {
      result.due.push(move);
      continue;
    }
    result.nextAt = Math.min(result.nextAt, Math.max(...times));
    // The best move of a busy pool is another at every search, so its nodes do not wait for each other.
    // Empty nodes still go first, or the pods would land on them.
    const patienceMs = move.isBusy && !hasEmpty ? 0 : validationMs + minAgeMs;
    if (now < Math.min(...times) + patienceMs) continue;
    for (const claim of [...claims, ...later]) if (dueAtOf(claim) <= now) overdue.add(keyOf(claim));
  }
  result.rejected = [...before]
    .filter(([name, { isHeld }]) => isHeld && !chosen.has(name))
    .map(([name, { cause }]) => ({ name, cause }));
  if (result.due.length === 0 && overdue.size > 0) result.overdue = overdue;
  return result;
}

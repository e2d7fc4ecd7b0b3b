import { isDeepStrictEqual } from "node:util";
import { ours } from "../../api/names.ts";
import type { Budget, NodePool } from "../../api/nodepool.ts";
import type { MergePatch } from "../../api/objects.ts";
import { UserError } from "../../util/errors.ts";
import { budgetsOf } from "./rules.ts";

/** On a frozen pool: `hold-2` says that the second budget like `HOLD` is ours, and the first the pool's own. */
const FROZEN = ours("frozen");
const HOLD: Budget = { nodes: "0", reasons: ["Drifted"] };
const MOST_BUDGETS = 50;

export interface FreezeStep {
  action: "frozen" | "unfrozen" | "unchanged";
  detail: string;
  patch?: MergePatch<NodePool>;
}

/** An apply tool may take the hold away again and leave the annotation. */
export const isFrozen = (pool: NodePool): boolean => isMarked(pool) && holdsIn(pool) >= ourHold(pool);

export const wasThawedByOthers = (pool: NodePool): boolean => isMarked(pool) && !isFrozen(pool);

/** The strictest budget wins, so one more holds all drift and the pool's own need not be touched. */
export function planFreeze(pool: NodePool): FreezeStep {
  if (isFrozen(pool)) return { action: "unchanged", detail: "already frozen" };
  const budgets = budgetsOf(pool);
  if (budgets.length >= MOST_BUDGETS) {
    throw new UserError(`it has ${MOST_BUDGETS} budgets, the most allowed; remove one first`);
  }
  const patch = patchOf([...budgets, HOLD], `hold-${holdsIn(pool) + 1}`);
  return { action: "frozen", detail: 'added a Drifted budget of "0"', patch };
}

/** Takes out the hold alone, so that edits made during the freeze stay. */
export function planUnfreeze(pool: NodePool): FreezeStep {
  if (!isMarked(pool)) return { action: "unchanged", detail: "not frozen" };
  if (!isFrozen(pool)) {
    const patch = { metadata: { annotations: { [FROZEN]: null } } };
    return { action: "unfrozen", detail: "something had already removed the hold", patch };
  }
  return { action: "unfrozen", detail: "its own budgets apply again", patch: patchOf(ownBudgets(pool), null) };
}

/** The pool as `unfreeze` leaves it. */
export function thawed(pool: NodePool): NodePool {
  if (!isFrozen(pool) || !pool.spec.disruption) return pool;
  return { ...pool, spec: { ...pool.spec, disruption: { ...pool.spec.disruption, budgets: ownBudgets(pool) } } };
}

const ownBudgets = (pool: NodePool) => budgetsOf(pool).toSpliced(budgetsOf(pool).findLastIndex(isHold), 1);
const isHold = (budget: Budget) => isDeepStrictEqual(budget, HOLD);
const holdsIn = (pool: NodePool) => budgetsOf(pool).filter(isHold).length;
const isMarked = (pool: NodePool) => pool.metadata.annotations?.[FROZEN] !== undefined;
const ourHold = (pool: NodePool) => Number(pool.metadata.annotations?.[FROZEN]?.replace("hold-", "")) || 1;

const patchOf = (budgets: Budget[], mark: string | null): MergePatch<NodePool> => ({
  metadata: { annotations: { [FROZEN]: mark } },
  spec: { disruption: { budgets } },
});

// A freeze is one more budget, of "0". The strictest budget wins, so the pool's own need not be touched.

import { isDeepStrictEqual } from "node:util";
import * as z from "zod/mini";
import { jsonAnnotation } from "../../api/annotations.ts";
import { ours } from "../../api/names.ts";
import type { Budget, NodePool } from "../../api/nodepool.ts";
import type { MergePatch } from "../../api/objects.ts";
import { MINUTE, timestamp } from "../../util/clock.ts";
import { UserError } from "../../util/errors.ts";
import { appliersAnnotation } from "./ownership.ts";
import { BUDGET_REASONS, type BudgetReason, budgetsOf } from "./rules.ts";

/** On a frozen pool: `hold-2` says that the second budget like the plain hold is ours. Any other hold is in JSON. */
const FROZEN = ours("frozen");
const MOST_BUDGETS = 50;
/** A timed hold starts this much early, for a Karpenter whose clock is behind ours. */
const CLOCK_SKEW_MS = 5 * MINUTE;

export interface Hold {
  reasons: BudgetReason[];
  /** Both are whole minutes, and absent for a hold without an end. */
  from?: string;
  until?: string;
}

const markSchema = z.object({
  nth: z.int().check(z.minimum(1)),
  reasons: z.array(z.enum(BUDGET_REASONS)),
  from: z.optional(z.iso.datetime()),
  until: z.optional(z.iso.datetime()),
});

export interface FreezeStep {
  action: "frozen" | "unfrozen" | "unchanged";
  detail: string;
  patch?: MergePatch<NodePool>;
}

/** Whether our hold is in force, for `reason` or else for any. */
export function isFrozen(pool: NodePool, now: number, reason?: BudgetReason): boolean {
  const hold = holdOf(pool);
  return hold !== undefined && !hasEnded(hold, now) && (!reason || hold.reasons.includes(reason));
}

/** Our hold, ended or not, if its budget is still there: an apply tool may take that away and leave the annotation. */
export function holdOf(pool: NodePool): Hold | undefined {
  const mark = markOf(pool);
  return mark && budgetsOf(pool).filter(isBudgetOf(mark)).length >= mark.nth ? mark : undefined;
}

export function freezeWarnings(pool: NodePool, now: number): string[] {
  const [{ name }, hold] = [pool.metadata, holdOf(pool)];
  if (markOf(pool) && !hold) return [`pool ${name} was frozen, but something has put its budgets back`];
  if (!hold || !hasEnded(hold, now)) return [];
  return [`the freeze of pool ${name} has ended, but its schedule returns each year until you run unfreeze ${name}`];
}

/** A second freeze adds its reasons to the first's, as it must never release anything, and sets the end anew. */
export function planFreeze(
  pool: NodePool,
  now: number,
  reasons: readonly BudgetReason[] = ["Drifted"],
  untilMs?: number,
): FreezeStep {
  const before = isFrozen(pool, now) ? holdOf(pool) : undefined;
  const all = BUDGET_REASONS.filter((reason) => reasons.includes(reason) || before?.reasons.includes(reason));
  const until = untilMs === undefined ? undefined : timestamp(Math.ceil(untilMs / MINUTE) * MINUTE);
  if (before && before.until === until && before.reasons.length === all.length)
    return { action: "unchanged", detail: "already frozen" };

  const own = ownBudgets(pool);
  if (own.length >= MOST_BUDGETS)
    throw new UserError(`it has ${MOST_BUDGETS} budgets, the most allowed; remove one first`);
  const hold = { reasons: all, from: until && timestamp(Math.floor((now - CLOCK_SKEW_MS) / MINUTE) * MINUTE), until };
  const nth = own.filter(isBudgetOf(hold)).length + 1;
  const isPlain = !until && isDeepStrictEqual(all, ["Drifted"]);
  return {
    action: "frozen",
    detail: `added a ${all.join(", ")} budget of "0"${until ? ` until ${until}` : ""}`,
    patch: patchOf(pool, [...own, budgetOf(hold)], isPlain ? `hold-${nth}` : JSON.stringify({ nth, ...hold })),
  };
}

/** Takes out the hold alone, so that edits made during the freeze stay. */
export function planUnfreeze(pool: NodePool): FreezeStep {
  if (!markOf(pool)) return { action: "unchanged", detail: "not frozen" };
  if (!holdOf(pool)) {
    const patch = { metadata: { annotations: { [FROZEN]: null } } };
    return { action: "unfrozen", detail: "something had already removed the hold", patch };
  }
  return { action: "unfrozen", detail: "its own budgets apply again", patch: patchOf(pool, ownBudgets(pool), null) };
}

/** The pool as `unfreeze` leaves it. */
export function unfrozen(pool: NodePool): NodePool {
  if (!pool.spec.disruption) return pool;
  return { ...pool, spec: { ...pool.spec, disruption: { ...pool.spec.disruption, budgets: ownBudgets(pool) } } };
}

function markOf(pool: NodePool): z.infer<typeof markSchema> | undefined {
  const text = pool.metadata.annotations?.[FROZEN];
  if (text === undefined) return undefined;
  return (
    jsonAnnotation(pool, FROZEN, markSchema) ?? {
      nth: Number(/^hold-(\d+)$/.exec(text)?.[1]) || 1,
      reasons: ["Drifted"],
    }
  );
}

/** A scheduled budget ends by itself, under any Karpenter and with nothing of ours running. Cron has no years. */
function budgetOf({ reasons, from, until }: Hold): Budget {
  if (!from || !until) return { nodes: "0", reasons };
  const start = new Date(from);
  const schedule = `${start.getUTCMinutes()} ${start.getUTCHours()} ${start.getUTCDate()} ${start.getUTCMonth() + 1} *`;
  return { nodes: "0", reasons, schedule, duration: `${(Date.parse(until) - start.getTime()) / MINUTE}m` };
}

/** Upstream writes a duration back in Go's spelling, so that is not compared. */
const isBudgetOf = (hold: Hold) => (budget: Budget) =>
  isDeepStrictEqual({ ...budget, duration: "" }, { ...budgetOf(hold), duration: "" });

const hasEnded = ({ until = "" }: Hold, now: number) => now >= Date.parse(until);

function ownBudgets(pool: NodePool): Budget[] {
  const [budgets, hold] = [budgetsOf(pool), holdOf(pool)];
  return hold ? budgets.toSpliced(budgets.findLastIndex(isBudgetOf(hold)), 1) : [...budgets];
}

const patchOf = (pool: NodePool, budgets: Budget[], mark: string | null): MergePatch<NodePool> => ({
  metadata: { annotations: { [FROZEN]: mark, ...appliersAnnotation(pool) } },
  spec: { disruption: { budgets } },
});

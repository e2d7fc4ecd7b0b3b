import type { Budget } from "../../../shared/api/nodepool.ts";
import type { Standing } from "../../../shared/disruption/budgets/allowance.ts";
import { isFrozen } from "../../../shared/disruption/budgets/freeze.ts";
import { DEFAULT_BUDGETS, driftRules, type Rule } from "../../../shared/disruption/budgets/rules.ts";
import { isClosed, timeline, type Window } from "../../../shared/disruption/budgets/timeline.ts";
import { timestamp } from "../../../shared/util/clock.ts";
import { missingBudgets } from "./gaps.ts";

export interface BudgetReport extends Standing {
  rules: Rule[];
  week: Window[];
  /** What to add so that no hour is left without a limit. */
  missing: readonly Budget[];
}

export function reportBudgets(standing: Standing, at: number): BudgetReport {
  const rules = driftRules(standing.pool);
  const week = timeline(rules, standing.nodes, at);
  return { ...standing, rules, week, missing: week.every(({ rule }) => rule) ? [] : remedy(rules, at) };
}

/** Budgets that only close hours mean the rest to be open, so what they lack is a cap and not another closure. */
function remedy(rules: readonly Rule[], at: number): readonly Budget[] {
  const closures = rules.every(isClosed) ? [] : missingBudgets(rules, at);
  return closures.length > 0 ? closures : DEFAULT_BUDGETS;
}

/** As scripts see it. */
export const budgetItem = ({ pool, nodes, allowed, disrupted, replacing, rule, week, missing }: BudgetReport) => ({
  nodePool: pool.metadata.name,
  nodes,
  driftAllowed: allowed,
  disrupted: disrupted + replacing.size,
  budget: rule?.budget ?? null,
  frozen: isFrozen(pool),
  windows: week.map((window) => ({
    from: timestamp(window.from),
    to: timestamp(window.to),
    driftAllowed: Math.min(window.rule?.limit(nodes) ?? nodes, nodes),
    budget: window.rule?.budget ?? null,
  })),
  missingBudgets: missing,
});

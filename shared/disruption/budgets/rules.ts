import { isTrue } from "../../api/conditions.ts";
import { parseDurationMs } from "../../api/duration.ts";
import { Label } from "../../api/names.ts";
import type { NodeClaim } from "../../api/nodeclaim.ts";
import type { Budget, NodePool } from "../../api/nodepool.ts";
import { isDeleting, type Node } from "../../api/objects.ts";
import { nextHit, parseSchedule, type Schedule } from "./cron.ts";

/** What the API server gives a pool that has `disruption` without `budgets`, and upstream documents for the rest. */
export const DEFAULT_BUDGETS: readonly Budget[] = [{ nodes: "10%" }];

/** One of a pool's budgets, as it bears on drift. */
export interface Rule {
  budget: Budget;
  /** How many of `total` nodes may be disrupted at once. */
  limit(total: number): number;
  /** Absent when the rule always holds. */
  timing?: { schedule: Schedule; durationMs: number };
  /** Why the budget cannot be read. It then allows nothing, ever. */
  malformed?: string;
}

export interface Allowance {
  /** The pool's nodes that budgets count: initialized, with a VM that is not yet being deleted. */
  nodes: number;
  /** Those of them that already use up the budget: not Ready, or being deleted. */
  disrupted: number;
  /** How many more nodes drift may take now; all of them when no budget is active. */
  allowed: number;
  /** The strictest active rule. */
  rule?: Rule;
}

export const budgetsOf = (pool: NodePool): readonly Budget[] => pool.spec.disruption?.budgets ?? DEFAULT_BUDGETS;

/** A malformed budget stops every kind of disruption, whichever reasons it names. */
export const driftRules = (pool: NodePool): Rule[] =>
  budgetsOf(pool)
    .map(readBudget)
    .filter(({ budget, malformed }) => malformed || !budget.reasons || budget.reasons.includes("Drifted"));

/** `claims` are the pool's own. `nodes` finds a Node by name, as a Map or an informer does. */
export function allowedDisruptions(
  pool: NodePool,
  claims: readonly NodeClaim[],
  nodes: { get(name: string): Node | undefined },
  now: number,
): Allowance {
  const count = { nodes: 0, disrupted: 0 };
  for (const claim of claims) {
    const node = nodes.get(claim.status?.nodeName ?? "");
    if (!node || !isInitialized(claim, node) || isTrue(claim, "InstanceTerminating")) continue;
    count.nodes++;
    if (!isTrue(node, "Ready") || isDeleting(claim) || isDeleting(node)) count.disrupted++;
  }
  const rule = ruleAt(driftRules(pool), count.nodes, now);
  const allowed = Math.min(rule ? rule.limit(count.nodes) - count.disrupted : Infinity, count.nodes);
  return { ...count, allowed: Math.max(allowed, 0), rule };
}

export const isInitialized = (claim: NodeClaim, node: Node | undefined): boolean =>
  isTrue(claim, "Initialized") || node?.metadata.labels?.[Label.initialized] === "true";

/** The strictest of the rules that are active at `now`, for a pool of `total` nodes. */
export const ruleAt = (rules: readonly Rule[], total: number, now: number): Rule | undefined =>
  rules.filter((rule) => activeUntil(rule, now) > now).sort((a, b) => a.limit(total || 1) - b.limit(total || 1))[0];

/**
 * A rule holds from each hit of its schedule until just before its duration is over. This is the end of the earliest
 * such stretch that includes `now`, or `now` itself when there is none.
 */
export function activeUntil({ timing }: Rule, now: number): number {
  if (!timing) return Infinity;
  const hit = nextHit(timing.schedule, now - timing.durationMs) ?? Infinity;
  return hit <= now ? hit + timing.durationMs : now;
}

function readBudget(budget: Budget): Rule {
  const malformed = (why: string): Rule => ({ budget, limit: () => 0, malformed: why });
  const [, digits, percent] = /^(\d+)(%?)$/.exec(budget.nodes) ?? [];
  if (digits === undefined) return malformed(`"${budget.nodes}" is neither a count nor a percentage`);
  const limit = (total: number) => (percent ? Math.ceil((total * Number(digits)) / 100) : Number(digits));
  if (budget.schedule === undefined && budget.duration === undefined) return { budget, limit };

  const schedule = parseSchedule(budget.schedule ?? "");
  if (!schedule) return malformed(`"${budget.schedule ?? ""}" is not a cron schedule`);
  if (nextHit(schedule, 0) === undefined) return malformed(`"${budget.schedule}" names a date that never comes`);
  const durationMs = parseDurationMs(budget.duration ?? "");
  if (durationMs === undefined || durationMs < 0) return malformed(`"${budget.duration ?? ""}" is not a duration`);
  return { budget, limit, timing: { schedule, durationMs } };
}

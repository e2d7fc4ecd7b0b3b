import { findCondition } from "../../../shared/api/conditions.ts";
import { Annotation } from "../../../shared/api/names.ts";
import { isDeleting } from "../../../shared/api/objects.ts";
import { parseQuantity } from "../../../shared/api/quantity.ts";
import type { Blocker } from "../../../shared/disruption/blockers.ts";
import { describeTime, type Standing } from "../../../shared/disruption/budgets/allowance.ts";
import { isFrozen } from "../../../shared/disruption/budgets/freeze.ts";
import { driftRules } from "../../../shared/disruption/budgets/rules.ts";
import { isClosed, nextOpening } from "../../../shared/disruption/budgets/timeline.ts";
import { count } from "../../../shared/util/words.ts";
import { classNameOfPool, type Fleet } from "../../cli/fleet.ts";

/** What keeps every waiting claim of a pool from being replaced. */
export function poolBlockers(fleet: Fleet, standing: Standing, now: number): Blocker[] {
  const { name } = standing.pool.metadata;
  const budget = budgetHold(standing, now);
  const others = [
    failureHold(standing),
    limitHold(standing),
    classHold(fleet, standing),
    schedulingHold(standing),
  ].filter((message) => message !== undefined);
  return [
    ...(budget ? [{ kind: "Budget", name, message: budget } as const] : []),
    ...others.map((message) => ({ kind: "NodePool", name, message }) as const),
  ];
}

function budgetHold({ pool, rule, nodes, allowed, limit, disrupted, replacing }: Standing, now: number) {
  if (isFrozen(pool)) return 'budget "0" (frozen)';
  if (driftRules(pool).some(({ malformed }) => malformed)) return "budget is malformed";
  if (isClosed(rule)) {
    const opening = nextOpening(driftRules(pool), nodes, now);
    return `budget "${rule?.budget.nodes}"${opening ? ` until ${describeTime(opening.from, now)} UTC` : ""}`;
  }
  if (allowed > 0 || !limit) return undefined;
  return `budget in use by ${count(disrupted + replacing.size, "node")}`;
}

/** Our controller stops a roll at the first replacement that fails, and leaves a mark on the old claim. */
function failureHold({ claims, replacing }: Standing): string | undefined {
  const failed = claims.find(
    (claim) =>
      claim.metadata.annotations?.[Annotation.replacementAttempted] !== undefined &&
      !isDeleting(claim) &&
      !replacing.has(claim.metadata.name),
  );
  return failed && `roll halted: the replacement of ${failed.metadata.name} failed`;
}

const schedulingHold = ({ pool }: Standing): string | undefined =>
  pool.status?.conditions?.some(({ reason }) => reason === "PodSchedulingNotSupported")
    ? "our controller rolls only pools with replicas"
    : undefined;

/** A pool with replicas launches the new node first, for which its limit must leave room. */
function limitHold({ pool }: Standing): string | undefined {
  const { replicas, limits } = pool.spec;
  const most = limits?.nodes === undefined ? Infinity : (parseQuantity(String(limits.nodes)) ?? Infinity);
  return replicas !== undefined && most <= replicas ? "limits.nodes leaves no room" : undefined;
}

function classHold(fleet: Fleet, { pool }: Standing): string | undefined {
  const name = classNameOfPool(pool);
  if (name === undefined) return undefined;
  const nodeClass = fleet.classes.get(name);
  if (!nodeClass || isDeleting(nodeClass)) return `class ${name} is gone`;
  return findCondition(nodeClass, "Ready")?.status === "False" ? `class ${name} is not ready` : undefined;
}

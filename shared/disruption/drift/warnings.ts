import { classNameOfPool, type Fleet } from "../../../plugin/cli/fleet.ts";
import type { NodeClass } from "../../api/nodeclass.ts";
import type { NodePool } from "../../api/nodepool.ts";
import { hashClassSpec, hashPoolTemplate } from "../../hash/hash.ts";
import { classStampOf, poolStampOf } from "../../hash/stamp.ts";
import { malformedBudgets } from "../budgets/allowance.ts";
import { contradictions } from "./requirements.ts";

/** What would keep a roll of the pool from starting, or from ending. */
export function poolWarnings(fleet: Fleet, pool: NodePool): string[] {
  const endless = (why: string) =>
    `a replacement in pool ${pool.metadata.name} would drift too: ${why}. If this lasts, freeze the pool and run doctor`;
  return [...malformedBudgets(pool), ...whyReplacementsDrift(fleet, pool).map(endless)];
}

/** Why a node launched now would be drifted from the start, so that the pool's roll would never end. */
function whyReplacementsDrift(fleet: Fleet, pool: NodePool): string[] {
  return [
    ...staleStamps(fleet, pool).map((what) => `the hash on ${what} is not that of its spec, which new claims get`),
    ...contradictions(pool).map((key) => `its template's label ${key} breaks its own requirements`),
  ];
}

/** The pool and its class, where the stored hash is not the spec's. That is so for a moment after every edit. */
export function staleStamps(fleet: Fleet, pool: NodePool): string[] {
  const nodeClass = fleet.classes.get(classNameOfPool(pool) ?? "");
  return [
    ...(nodeClass && isClassStale(nodeClass) ? [`class ${nodeClass.metadata.name}`] : []),
    ...(isPoolStale(pool) ? [`pool ${pool.metadata.name}`] : []),
  ];
}

function isClassStale(nodeClass: NodeClass): boolean {
  const stamp = classStampOf(nodeClass);
  return stamp !== undefined && (hashClassSpec(nodeClass.spec, stamp.version).hash ?? stamp.hash) !== stamp.hash;
}

function isPoolStale(pool: NodePool): boolean {
  const stamp = poolStampOf(pool);
  return stamp !== undefined && (hashPoolTemplate(pool.spec.template, stamp.version).hash ?? stamp.hash) !== stamp.hash;
}

import { type Fleet, groupBy, poolNameOf } from "../../../plugin/cli/fleet.ts";
import { isTrue } from "../../api/conditions.ts";
import { Annotation } from "../../api/names.ts";
import type { NodeClaim } from "../../api/nodeclaim.ts";
import type { NodePool } from "../../api/nodepool.ts";
import { isDeleting } from "../../api/objects.ts";
import { DAY } from "../../util/clock.ts";
import { isFrozen } from "./freeze.ts";
import { type Allowance, allowedDisruptions, driftRules, type Rule } from "./rules.ts";
import { isClosed, nextOpening, WEEK } from "./timeline.ts";

/** Where a pool stands with its budgets. */
export interface Standing extends Allowance {
  pool: NodePool;
  claims: NodeClaim[];
  /** The names of the claims for which a new node is on its way. */
  replacing: Set<string>;
  /** How many nodes may be disrupted at once; undefined when no budget is active. */
  limit?: number;
}

/** Each pool's standing at `now`. A replacement that is under way has used its share of the budget. */
export function standings(fleet: Fleet, now: number): Map<string, Standing> {
  const claimsByPool = groupBy(fleet.claims, poolNameOf);
  return new Map(
    [...fleet.pools].map(([name, pool]) => {
      const claims = claimsByPool.get(name) ?? [];
      const allowance = allowedDisruptions(pool, claims, fleet.nodes, now);
      const replacing = beingReplaced(claims);
      const limit = allowance.rule?.limit(allowance.nodes);
      const allowed = limit === undefined ? allowance.allowed : Math.max(allowance.allowed - replacing.size, 0);
      return [name, { ...allowance, pool, claims, replacing, limit, allowed }];
    }),
  );
}

/** Upstream marks the old claim with a condition; our controller names it on the new one. */
function beingReplaced(claims: readonly NodeClaim[]): Set<string> {
  const live = claims.filter((claim) => !isDeleting(claim));
  const named = new Set(live.map(({ metadata }) => metadata.annotations?.[Annotation.replaces]));
  const old = live.filter((claim) => named.has(claim.metadata.name) || isTrue(claim, "DisruptionReason"));
  return new Set(old.map(({ metadata }) => metadata.name));
}

/** How fast drift may take a pool's nodes, and from when, in a few words. */
export function describePace({ pool, rule, nodes }: Standing, now: number): string {
  if (!isClosed(rule)) return describeLimit(rule, nodes);
  if (isFrozen(pool)) return "none: frozen";
  if (driftRules(pool).some(({ malformed }) => malformed)) return "none: malformed budget";
  const opening = nextOpening(driftRules(pool), nodes, now);
  return opening
    ? `${describeLimit(opening.rule, nodes)} from ${describeTime(opening.from, now)} UTC`
    : "none: budget is 0";
}

export function describeLimit(rule: Rule | undefined, nodes: number): string {
  if (!rule) return "all at once";
  if (isClosed(rule)) return "none";
  return `${nodes > 0 ? rule.limit(nodes) : rule.budget.nodes} at a time`;
}

/** `Sun 01:00`, with the date as well when the weekday alone could mislead. */
export function describeTime(time: number, now?: number): string {
  const [weekday = "", day, month, , clock = ""] = new Date(time).toUTCString().split(/,? /);
  const date = now !== undefined && time - now >= WEEK - DAY ? ` ${Number(day)} ${month}` : "";
  return `${weekday}${date} ${clock.slice(0, 5)}`;
}

export const malformedBudgets = (pool: NodePool): string[] =>
  driftRules(pool).flatMap(({ malformed }) =>
    malformed
      ? [`pool ${pool.metadata.name} allows no disruption at all until its budget is mended: ${malformed}`]
      : [],
  );

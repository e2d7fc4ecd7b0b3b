import { createHash } from "node:crypto";
import { isTrue } from "../../shared/api/conditions.ts";
import type { NodeClaim } from "../../shared/api/nodeclaim.ts";
import type { NodeClass } from "../../shared/api/nodeclass.ts";
import type { NodePool } from "../../shared/api/nodepool.ts";
import type { Node } from "../../shared/api/objects.ts";
import { parseQuantity } from "../../shared/api/quantity.ts";
import { allowedDisruptions } from "../../shared/disruption/budgets/rules.ts";
import { stringifyJson } from "../../shared/util/json.ts";
import { type Members, sortMembers } from "./members.ts";
import { planRoll, type RollPlan } from "./roll-plan.ts";

export interface PoolState {
  pool: NodePool;
  nodeClass: NodeClass | undefined;
  /** The pool's own, those being deleted included. */
  claims: readonly NodeClaim[];
  nodes: { get(name: string): Node | undefined };
  now: number;
  registrationTimeoutMs: number;
}

export interface PoolPlan {
  members: Members;
  /** How many claims the pool is short of `replicas`; below zero when it has too many. */
  missing: number;
  /** How many more claims `limits.nodes` has room for. */
  room: number;
  /** How many more nodes the budgets let drift take now. */
  allowed: number;
  target: string;
  roll: RollPlan;
}

/** What a pool with `replicas` needs next. */
export function planPool(state: PoolState): PoolPlan {
  const { pool, claims, nodes, now } = state;
  const members = sortMembers(claims);
  const missing = (pool.spec.replicas ?? 0) - members.replicas.length;
  const limit = parseQuantity(pool.spec.limits?.nodes ?? "") ?? Number.POSITIVE_INFINITY;
  const room = Math.max(Math.floor(limit) - claims.length, 0);
  const allowed = driftAllowance(state, members);
  const target = rollTarget(state);
  const roll = planRoll({
    members,
    target,
    allowed,
    // Scaling comes first: a drifted claim may be among the surplus, and missing nodes have first call on the room.
    room: missing < 0 ? 0 : room - missing,
    hasReadyNode: (claim) => isTrue(nodes.get(claim.status?.nodeName ?? ""), "Ready"),
    overdueBefore: now - state.registrationTimeoutMs,
  });
  return { members, missing, room, allowed, target, roll };
}

/** Whether carrying the plan out could write anything. */
export const callsForAction = ({ missing, room, allowed, roll }: PoolPlan): boolean =>
  missing < 0 ||
  Math.min(missing, room) > 0 ||
  Math.min(roll.finish.length, allowed) > 0 ||
  roll.starts + roll.marks.length + roll.discard.length > 0;

/** Measured on the pool's intended size, so that the extra nodes of a roll do not widen a percentage. */
function driftAllowance({ pool, claims, nodes, now }: PoolState, { pairs }: Members): number {
  const pending = new Set(pairs.map(({ replacement }) => replacement));
  const settled = claims.filter((claim) => !pending.has(claim));
  const { allowed, rule, disrupted } = allowedDisruptions(pool, settled, nodes, now);
  const atIntendedSize = rule ? rule.limit(pool.spec.replicas ?? 0) - disrupted : allowed;
  return Math.max(Math.min(allowed, atIntendedSize), 0);
}

/** Changes with anything that would make a new claim turn out differently. */
function rollTarget({ pool, nodeClass }: PoolState): string {
  const { images, kubernetesVersion } = nodeClass?.status ?? {};
  const inputs = stringifyJson([pool.spec.template, nodeClass?.spec, images, kubernetesVersion]);
  return createHash("sha256").update(inputs).digest("hex").slice(0, 16);
}

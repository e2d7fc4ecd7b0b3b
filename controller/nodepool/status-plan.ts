import {
  falseBecause,
  isCurrentlyTrue,
  isTrue,
  TRUE,
  unknownBecause,
  type Verdict,
} from "../../shared/api/conditions.ts";
import { Annotation } from "../../shared/api/names.ts";
import type { NodeClaim } from "../../shared/api/nodeclaim.ts";
import type { NodeClass } from "../../shared/api/nodeclass.ts";
import type { NodePool } from "../../shared/api/nodepool.ts";
import { isDeleting } from "../../shared/api/objects.ts";
import { formatQuantity, parseQuantity } from "../../shared/api/quantity.ts";
import { hashPoolTemplate } from "../../shared/hash/hash.ts";
import { isDrifted } from "./members.ts";
import type { PoolPlan } from "./plan.ts";

export const POOL_DEPENDENTS = ["ValidationSucceeded", "NodeClassReady"];

export const NOT_STATIC = falseBecause(
  "PodSchedulingNotSupported",
  "aks-karpenter does not schedule pods, so this pool gains and replaces no nodes; use a pool with spec.replicas",
);

export function readinessOf(pool: NodePool, nodeClass: NodeClass | undefined): Record<string, NonNullable<Verdict>> {
  const { unhashable } = hashPoolTemplate(pool.spec.template);
  return {
    ValidationSucceeded: unhashable ? falseBecause("NodePoolValidationFailed", unhashable) : TRUE,
    NodeClassReady: classVerdict(pool.spec.template.spec.nodeClassRef.name, nodeClass),
  };
}

function classVerdict(name: string, nodeClass: NodeClass | undefined): NonNullable<Verdict> {
  if (!nodeClass) return falseBecause("NodeClassNotFound", `there is no AKSNodeClass ${name}`);
  if (isDeleting(nodeClass)) return falseBecause("NodeClassTerminating", `AKSNodeClass ${name} is being deleted`);
  if (isCurrentlyTrue(nodeClass, "Ready")) return TRUE;
  const isBroken = nodeClass.status?.conditions?.some(({ type, status }) => type === "Ready" && status === "False");
  return isBroken
    ? falseBecause("NodeClassNotReady", `AKSNodeClass ${name} is not Ready; \`kubectl describe\` it for the cause`)
    : unknownBecause("NodeClassReadinessUnknown", `AKSNodeClass ${name} is being checked`);
}

/** `obstacle` is why no claim can be created at the moment, if none can. */
export function progressOf(plan: PoolPlan, obstacle: Verdict | undefined): { Scaled: Verdict; RollHalted: Verdict } {
  return { Scaled: scaled(plan, obstacle), RollHalted: halted(plan) };
}

function scaled({ missing, room }: PoolPlan, obstacle: Verdict | undefined): Verdict {
  if (missing === 0) return TRUE;
  if (missing > room) return falseBecause("LimitReached", "limits.nodes leaves no room for all the replicas");
  return (missing > 0 && obstacle) || unknownBecause("Scaling", "claims are being added or removed");
}

function halted({ roll, room, members }: PoolPlan): Verdict {
  const [failed] = roll.failed;
  if (failed) {
    const { name } = failed.metadata;
    const retry = `kubectl annotate nodeclaim ${name} ${Annotation.replacementAttempted}-`;
    const message = `the replacement of ${name} did not become a working, current node, so the old node stays. Correct the class or pool, or try again with: ${retry}`;
    return { status: "True", reason: "ReplacementFailed", message };
  }
  const hasNoHeadroom = room === 0 && members.pairs.length === 0 && members.leaving === 0;
  if (!hasNoHeadroom || !members.replicas.some(isDrifted)) return null;
  return { status: "True", reason: "LimitReached", message: "new nodes come first; raise limits.nodes above replicas" };
}

/** The pool's `nodes` and `resources`: of the claims that have a Node and are not being deleted. */
export function usageOf(claims: readonly NodeClaim[]): { nodes: number; resources: Record<string, string> } {
  const joined = claims.filter((claim) => isTrue(claim, "Registered") && !isDeleting(claim));
  const totals = new Map(["cpu", "memory", "ephemeral-storage", "pods"].map((name) => [name, 0]));
  for (const [name, amount] of joined.flatMap((claim) => Object.entries(claim.status?.capacity ?? {}))) {
    totals.set(name, (totals.get(name) ?? 0) + (parseQuantity(amount) ?? 0));
  }
  const format = (name: string) => (name === "memory" || name === "ephemeral-storage" ? "binary" : "decimal");
  const resources = [...totals.set("nodes", joined.length)].map(([name, total]) => [
    name,
    formatQuantity(total, format(name)),
  ]);
  return { nodes: joined.length, resources: Object.fromEntries(resources) };
}

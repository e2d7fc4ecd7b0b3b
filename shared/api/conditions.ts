import { parseTime, timestamp } from "../util/clock.ts";

export interface Condition {
  type: string;
  status: "True" | "False" | "Unknown";
  reason?: string;
  message?: string;
  lastTransitionTime: string;
  observedGeneration?: number;
}

/** What to make of a condition; `null` removes it. */
export type Verdict = Pick<Condition, "status" | "reason" | "message"> | null;

export const TRUE = { status: "True" } as const;
export const falseBecause = (reason: string, message: string) => ({ status: "False", reason, message }) as const;
export const unknownBecause = (reason: string, message: string) => ({ status: "Unknown", reason, message }) as const;

/** The conditions that make a claim Ready. */
export const CLAIM_DEPENDENTS = ["Launched", "Registered", "Initialized"] as const;

const LONGEST_MESSAGE = 4000;
const AWAITING = unknownBecause("AwaitingReconciliation", "object is awaiting reconciliation");

interface Conditioned<C> {
  metadata: { generation?: number; creationTimestamp?: string };
  status?: { conditions?: C[] };
}
type AnyCondition = { type: string; status: string; observedGeneration?: number };

export const findCondition = <C extends AnyCondition>(object: Conditioned<C> | undefined, type: string) =>
  object?.status?.conditions?.find((condition) => condition.type === type);

/** Also for a Node's or a pod's conditions. */
export const isTrue = (object: Conditioned<AnyCondition> | undefined, type: string): boolean =>
  findCondition(object, type)?.status === "True";

/** True, and found so for the spec as it is now. */
export const isCurrentlyTrue = (object: Conditioned<AnyCondition>, type: string): boolean =>
  isTrue(object, type) && findCondition(object, type)?.observedGeneration === object.metadata.generation;

/**
 * The object's conditions after `verdicts`, with Ready derived from `dependents`. A time moves only when its status
 * does, so the result is deeply equal to the stored list when there is nothing to write.
 */
export function withConditions(
  object: Conditioned<Condition>,
  verdicts: Record<string, Verdict | undefined>,
  now: number,
  dependents: readonly string[],
): Required<Condition>[] {
  const { generation = 0, creationTimestamp = timestamp(now) } = object.metadata;
  const conditions = new Map(object.status?.conditions?.map((condition) => [condition.type, condition]));
  const set = (type: string, { status, reason = type, message = "" }: NonNullable<Verdict>, at = timestamp(now)) => {
    const before = conditions.get(type);
    conditions.set(type, {
      type,
      status,
      reason,
      message: message.slice(0, LONGEST_MESSAGE),
      lastTransitionTime: before?.status === status ? before.lastTransitionTime : at,
      observedGeneration: generation,
    });
  };

  for (const type of dependents) if (!conditions.has(type)) set(type, AWAITING, creationTimestamp);
  for (const [type, verdict] of Object.entries(verdicts)) {
    if (verdict) set(type, verdict);
    else if (verdict === null) conditions.delete(type);
  }
  const all = [...conditions.values()];
  set(
    "Ready",
    readiness(
      all.filter(({ type }) => dependents.includes(type)),
      generation,
    ),
  );
  return [...conditions.values()] as Required<Condition>[];
}

function readiness(dependents: Condition[], generation: number): NonNullable<Verdict> {
  const isNow = (status: string) => (condition: Condition) =>
    condition.status === status && condition.observedGeneration === generation;
  const list = (conditions: Condition[]) => conditions.map(({ type, status }) => `${type}=${status}`).join(", ");
  const failed = dependents.filter(isNow("False"));
  if (failed.length > 0) return falseBecause("UnhealthyDependents", list(failed));
  const pending = dependents.filter((condition) => !isNow("True")(condition));
  return pending.length > 0 ? unknownBecause("ReconcilingDependents", list(pending)) : TRUE;
}

/** When the claim became a working node. Undefined until it has. */
export const initializedAt = (claim: Conditioned<Condition>): number | undefined =>
  isTrue(claim, "Initialized") ? transitionOf(claim, "Initialized") : undefined;

/** When the condition last changed its status. NaN where there is no such condition. */
export const transitionOf = (
  object: Conditioned<AnyCondition & { lastTransitionTime?: string }> | undefined,
  type: string,
): number => parseTime(findCondition(object, type)?.lastTransitionTime);

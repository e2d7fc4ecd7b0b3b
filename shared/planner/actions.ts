// What the planner asks for. The controller makes these writes on the API server, and the simulator on its own objects.

import { isDeepStrictEqual } from "node:util";
import type { Verdict } from "../api/conditions.ts";
import { CLAIM_DEPENDENTS, findCondition, withConditions } from "../api/conditions.ts";
import type { Draft, KubeObject, Node, NodeClaim, Pod } from "../api/objects.ts";
import type { NodeTaint, TaintKey } from "../api/taints.ts";
import { isSameTaint } from "../api/taints.ts";
import type { PlannedClaim } from "../scheduling/types.ts";
import type { Move } from "./disruptions.ts";
import { isSpotEviction } from "./launch-backoff.ts";
import type { Removal } from "./removal.ts";

type Patchable = "claims" | "pools" | "classes" | "nodes" | "buffers" | "replicaSets";

export type Write =
  /** `reason` is for the metrics: `provisioned`, or the cause of the disruption that it serves. */
  | { type: "CreateClaim"; draft: Draft<NodeClaim>; reason: string; planned?: PlannedClaim }
  /** The cause is recorded on the claim first. */
  | { type: "DeleteClaim"; claim: NodeClaim; removal: Removal }
  /** It fails if the object has changed since it was read, unless nothing else writes these fields. */
  | {
      type: "Patch";
      kind: Patchable;
      object: KubeObject;
      patch: object;
      subresource?: "status";
      isOnlyWriter?: boolean;
    }
  | { type: "Taint"; node: Node; taint: NodeTaint & { timeAdded?: string }; isWanted: boolean }
  /** Lifts our finalizer, and deletes the Node. */
  | { type: "RemoveNode"; node: Node }
  /** A refusal is no failure: a later pass asks again. */
  | { type: "Evict"; pod: Pod; reason: "Evicted" | "Rebalanced"; message: string }
  | { type: "DeletePod"; pod: Pod; gracePeriodSeconds: number; message: string }
  /** Marks the claim's spot offering as sold out. The next node should not be one that Azure wants back too. */
  | { type: "AvoidSpot"; claim: NodeClaim }
  | { type: "Event"; level: "normal" | "warning"; object: KubeObject; reason: string; message: string };

/** Writes that are made in order, as far as the first that fails. Stopping after any is safe. Actions do not depend on each other. */
export interface Action {
  writes: Write[];
  /** The disruption that they begin. */
  begins?: Move;
}

export const deleteClaim = (claim: NodeClaim, removal: Removal): Write[] => [
  ...(isSpotEviction(claim, removal.cause) ? [{ type: "AvoidSpot", claim } as const] : []),
  { type: "DeleteClaim", claim, removal },
];

export const event = (level: "normal" | "warning", object: KubeObject, reason: string, message: string): Write[] => [
  { type: "Event", level, object, reason, message },
];

// Each of the following gives no write where nothing would change.

/** `null` removes an annotation. */
export function annotate(
  kind: Patchable,
  object: KubeObject,
  annotations: Record<string, string | null>,
  isOnlyWriter = false,
): Write[] {
  const isWritten = Object.entries(annotations).every(
    ([key, value]) => (object.metadata.annotations?.[key] ?? null) === value,
  );
  return isWritten ? [] : [{ type: "Patch", kind, object, patch: { metadata: { annotations } }, isOnlyWriter }];
}

/** `null` removes a field. */
export function setStatus(kind: Patchable, object: KubeObject & { status?: object }, status: object): Write[] {
  const stored: Record<string, unknown> = { ...object.status };
  const isWritten = Object.entries(status).every(([name, value]) =>
    isDeepStrictEqual(value ?? undefined, stored[name]),
  );
  return isWritten ? [] : [{ type: "Patch", kind, object, patch: { status }, subresource: "status" }];
}

/** `null` removes a condition. */
export function setConditions(claim: NodeClaim, verdicts: Record<string, Verdict | undefined>, now: number): Write[] {
  const isWritten = ([type, verdict]: [string, Verdict | undefined]) => {
    const stored = findCondition(claim, type);
    if (!verdict) return verdict === undefined || !stored;
    return (
      stored?.status === verdict.status &&
      stored.reason === (verdict.reason ?? type) &&
      (stored.message ?? "") === (verdict.message ?? "")
    );
  };
  if (Object.entries(verdicts).every(isWritten)) return [];
  return setStatus("claims", claim, { conditions: withConditions(claim, verdicts, now, CLAIM_DEPENDENTS) });
}

export const findTaint = (node: Node | undefined, taint: TaintKey) =>
  node?.spec?.taints?.find((each) => isSameTaint(each, taint));

export const hasTaint = (node: Node | undefined, taint: TaintKey): boolean => findTaint(node, taint) !== undefined;

export const setTaint = (
  node: Node | undefined,
  taint: NodeTaint & { timeAdded?: string },
  isWanted: boolean,
): Write[] => (node && hasTaint(node, taint) !== isWanted ? [{ type: "Taint", node, taint, isWanted }] : []);

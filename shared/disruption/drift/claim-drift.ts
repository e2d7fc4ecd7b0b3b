import { type Fleet, surroundings } from "../../../plugin/cli/fleet.ts";
import { findCondition } from "../../api/conditions.ts";
import type { NodeClaim } from "../../api/nodeclaim.ts";
import { controllerCauses, type DriftCause } from "./cause.ts";
import { driftCauses, type Explainer } from "./causes.ts";

export interface Finding {
  claim: NodeClaim;
  causes: DriftCause[];
  /** False, whatever its causes, for a claim outside any pool: no Karpenter checks those. */
  drifted: boolean;
}

/** For callers that count drift and do not explain it. */
export const NO_EXPLANATIONS: Explainer = { classChanges: () => undefined, poolChanges: () => undefined };

/** What we can see for ourselves, and what the claim's condition adds: some causes show only from Azure. */
export function examine(fleet: Fleet, claim: NodeClaim, explainer: Explainer): Finding {
  const input = surroundings(fleet, claim);
  const { causes } = driftCauses({ ...input, explainer });
  const condition = findCondition(claim, "Drifted");
  if (condition?.status === "True") {
    const reason = condition.reason || "Drifted";
    causes.push(...controllerCauses(condition.message));
    if (!causes.some((cause) => cause.reason === reason)) causes.push({ reason, evidence: "condition" });
  }
  return { claim, causes, drifted: causes.length > 0 && input.pool !== undefined };
}

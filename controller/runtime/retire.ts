import type { NodeClaim } from "../../shared/api/nodeclaim.ts";
import type { ClaimMetrics } from "./claim-metrics.ts";
import type { ControllerContext } from "./context.ts";

/** `reason` is in PascalCase, for the event; the metric gets it in snake_case. */
export interface Cause {
  reason: string;
  message: string;
}

export type Retire = (claim: NodeClaim, cause: Cause, signal: AbortSignal) => Promise<void>;

/** The one way in which the controller deletes a claim: with its cause on record, and never a namesake. */
export function retirer({ kube, events }: ControllerContext, metrics: ClaimMetrics): Retire {
  return async (claim, { reason, message }, signal) => {
    const { name, uid, resourceVersion } = claim.metadata;
    // The decision rests on what was read: a claim that has registered since must not time out.
    if (!(await kube.claims.delete(name, { uid, resourceVersion, signal }))) return;
    events.normal(claim, reason, `deleting the claim: ${message}`);
    metrics.disrupted(claim, reason.replace(/\B[A-Z]/g, "_$&").toLowerCase());
  };
}

import type { Verdict } from "../../shared/api/conditions.ts";
import type { NodeClass } from "../../shared/api/nodeclass.ts";
import { AzureError } from "../../shared/azure/errors.ts";

/** What one part of a pass found. A step never throws, so that its trouble does not hold up the others. */
export interface StepResult {
  status?: Omit<NonNullable<NodeClass["status"]>, "conditions">;
  verdicts: Record<string, Verdict | undefined>;
  /** To write once the status is stored; `undefined` removes one. */
  annotations?: Record<string, string | undefined>;
  requeueAfterMs?: number;
  /** Thrown once the status is stored, so that the class is tried again. */
  error?: unknown;
}

/** For a condition's message. An error's full text holds times and request IDs, and would be written anew on each try. */
export const briefly = (error: unknown): string =>
  error instanceof AzureError ? `${error.status} ${error.code}` : "see the controller's log";

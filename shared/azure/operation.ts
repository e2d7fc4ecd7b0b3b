import type { HttpHeaders } from "@azure/core-rest-pipeline";
import { isRecord } from "../util/json.ts";
import type { Arm } from "./arm.ts";
import { AzureError } from "./errors.ts";
import { retryAfterMs } from "./policies.ts";

/** Work that Azure has accepted. Without a `url`, the resource itself is all there is to watch. */
export interface Operation {
  url?: string;
  /** How long Azure asks us to leave it alone. */
  retryAfterMs?: number;
}

export type OperationStatus =
  | { is: "running"; retryAfterMs?: number }
  | { is: "done" }
  | { is: "failed"; error: AzureError }
  /** Azure no longer knows it, or never did. */
  | { is: "unknown" };

export const operationOf = (reply: { headers: HttpHeaders }): Operation => ({
  url: reply.headers.get("azure-asyncoperation") ?? reply.headers.get("location"),
  retryAfterMs: retryAfterMs(reply),
});

/**
 * Sends an SDK request and returns with its first reply. The SDK's own poller would hold its caller, ignore the first
 * `Retry-After` and lose the code of a failure.
 */
export async function submit(
  send: (options: { onResponse(reply: { headers: HttpHeaders }): void }) => { submitted(): Promise<void> },
): Promise<Operation> {
  let operation: Operation = {};
  await send({
    onResponse: (reply) => {
      operation = operationOf(reply);
    },
  }).submitted();
  return operation;
}

/** Asks once. An error that is thrown says nothing about the operation. */
export async function poll(arm: Arm, url: string | undefined, signal?: AbortSignal): Promise<OperationStatus> {
  if (!url || !arm.owns(url)) return { is: "unknown" };
  const reply = await arm.request("GET", url, { signal }).catch((error) => {
    // The link is signed and expires, and may be another identity's.
    if (!(error instanceof AzureError && [400, 403, 404, 409, 410].includes(error.status))) throw error;
  });
  if (!reply) return { is: "unknown" };
  const status = isRecord(reply.body) && typeof reply.body.status === "string" ? reply.body.status : undefined;
  // A `Location` link has no status of its own: it answers 202 until the end.
  switch (status?.toLowerCase() ?? (reply.status === 202 ? "inprogress" : undefined)) {
    case undefined:
      return { is: "unknown" };
    case "succeeded":
      return { is: "done" };
    case "failed":
    case "canceled":
      return { is: "failed", error: AzureError.from(reply.status, reply.body) };
    default:
      return { is: "running", retryAfterMs: retryAfterMs(reply) };
  }
}

import * as z from "zod";
import { ours } from "../../api/names.ts";
import type { NodeClaim } from "../../api/nodeclaim.ts";
import { CAPACITY_TYPES } from "../instance-types/offerings.ts";

/** On a claim from just before its VM is requested until it is Launched, so that any replica can finish the job. */
export const ATTEMPT_ANNOTATION = ours("launch");

const strings = z.record(z.string(), z.string());
const attempt = z.object({
  size: z.string(),
  zone: z.string(),
  capacityType: z.enum(CAPACITY_TYPES),
  imageID: z.string(),
  price: z.number().optional(),
  // By the time that the VM is ready, its class may say something else or be gone.
  labels: strings,
  capacity: strings.optional(),
  allocatable: strings.optional(),
  /** Where to ask how the VM's creation is going. */
  operation: z.string().optional(),
  /** A tag's value that tells this attempt's VM from that of an earlier request, which may still be on its way. */
  mark: z.string().optional(),
});
const stored = attempt.extend({ uid: z.string() });

/** One try at a claim's VM: what was asked for, and what the claim will say if it succeeds. */
export type Attempt = z.infer<typeof attempt>;

export const attemptAnnotation = (claim: NodeClaim, attempt: Attempt): string =>
  JSON.stringify({ uid: claim.metadata.uid, ...attempt });

/** An annotation that was mangled, or copied from another claim, counts as none. */
export function attemptOf(claim: NodeClaim): Attempt | undefined {
  try {
    const { uid, ...attempt } = stored.parse(JSON.parse(claim.metadata.annotations?.[ATTEMPT_ANNOTATION] ?? "null"));
    return uid === claim.metadata.uid ? attempt : undefined;
  } catch {
    return undefined;
  }
}

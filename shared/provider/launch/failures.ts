import { NO_ZONE } from "../../api/requirements.ts";
import type { AzureError } from "../../azure/errors.ts";
import { HOUR, MINUTE } from "../../util/clock.ts";
import { CAPACITY_TYPES, type CapacityType } from "../instance-types/offerings.ts";
import type { Build } from "./machine.ts";

export interface Failure {
  /** For the claim's condition and event, under upstream's names. */
  reason: string;
  /** What may help: another offering, another size, somebody changing something, or simply trying again. */
  remedy: "offering" | "size" | "admin" | "retry";
  /** The offerings of the size that are now known to be unavailable, or those of all spot sizes. */
  mark?: { ttlMs: number } & ({ zones: readonly string[]; capacityTypes: readonly CapacityType[] } | { allSpot: true });
}

const QUOTA = "SubscriptionQuotaReached";
const ABOUT_THE_SIZE = ["RequestDisallowedByPolicy", "InvalidParameter", "NotSupported"];
const FOR_THE_ADMIN = ["AuthorizationFailed", "LinkedAuthorizationFailed", "ResourceGroupNotFound", "SubnetIsFull"];

/** Judges an error from the first reply or from a poll alike. `offered` are all the zones of the size. */
export function classifyFailure(
  error: AzureError,
  { zone, capacityType }: Pick<Build, "zone" | "capacityType">,
  offered: readonly string[],
): Failure {
  // Compute throttles with the code that it also uses for quotas.
  if (error.status === 429) return { reason: "Throttled", remedy: "retry" };
  const says = (words: string) => squash(error.reason).includes(squash(words));
  const scope = zone === NO_ZONE ? [NO_ZONE] : offered.filter((each) => each !== NO_ZONE);
  const lacking = (
    reason: string,
    zones: readonly string[],
    ttlMs = HOUR,
    types?: readonly CapacityType[],
  ): Failure => ({
    reason,
    remedy: "offering",
    mark: { zones, capacityTypes: types ?? [capacityType], ttlMs },
  });

  switch (error.code) {
    case "OperationNotAllowed":
      if (says("LowPriorityCores")) return { reason: QUOTA, remedy: "offering", mark: { allSpot: true, ttlMs: HOUR } };
      if (says("Family Cores quota")) return lacking(QUOTA, offered, says("Current Limit: 0") ? HOUR : 10 * MINUTE);
      if (says("Total Regional Cores quota")) return { reason: QUOTA, remedy: "admin" };
      break;
    case "SkuNotAvailable":
      return lacking("SKUNotAvailable", scope, capacityType === "spot" ? HOUR : 23 * HOUR);
    case "ZonalAllocationFailed":
      return lacking("ZonalAllocationFailure", [zone], HOUR, CAPACITY_TYPES);
    case "AllocationFailed":
      return lacking("AllocationFailure", scope, HOUR, CAPACITY_TYPES);
    case "OverconstrainedZonalAllocationRequest":
      return lacking("OverconstrainedZonalAllocationFailure", [zone]);
    case "OverconstrainedAllocationRequest":
      return lacking("OverconstrainedAllocationFailure", scope);
  }
  const remedy = ABOUT_THE_SIZE.includes(error.code) ? "size" : FOR_THE_ADMIN.includes(error.code) ? "admin" : "retry";
  return { reason: "CreateInstanceFailed", remedy };
}

const squash = (text: string) => text.toLowerCase().replaceAll(" ", "");

/** A reason not to ask Azure at all, which stands until something changes. */
export class LaunchProblem extends Error {
  constructor(
    /** For the claim's condition. */
    readonly reason: string,
    message: string,
  ) {
    super(message);
  }
}

import { isTrue } from "../../shared/api/conditions.ts";
import { parseDurationMs } from "../../shared/api/duration.ts";
import type { NodeClaim } from "../../shared/api/nodeclaim.ts";
import { createdAt } from "../../shared/api/objects.ts";
import type { Cause } from "../runtime/retire.ts";

export interface Patience {
  launchTimeoutMs: number;
  registrationTimeoutMs: number;
  /** When this replica began to act. A claim is not blamed for the time in which nobody worked on it. */
  leaderSince: number;
  /** Azure is at work on the claim's VM. */
  isCreatingVm: boolean;
}

/** When the claim is to be deleted if it gets no further, and why. */
export function nextDeadline(claim: NodeClaim, patience: Patience): (Cause & { at: number }) | undefined {
  const waitingSince = Math.max(createdAt(claim), patience.leaderSince);
  const { expireAfter = "Never" } = claim.spec;
  const deadlines = [
    !isTrue(claim, "Launched") &&
      !patience.isCreatingVm && {
        at: waitingSince + patience.launchTimeoutMs,
        reason: "LaunchTimeout",
        message: "no VM could be launched in time",
      },
    !isTrue(claim, "Registered") && {
      at: waitingSince + patience.registrationTimeoutMs,
      reason: "RegistrationTimeout",
      message: "no Node joined in time; /var/log/azure/cluster-provision.log on such a VM says why",
    },
    {
      at: createdAt(claim) + (parseDurationMs(expireAfter) ?? Number.NaN),
      reason: "Expired",
      message: `it is older than its expireAfter of ${expireAfter}`,
    },
  ];
  return deadlines
    .filter((deadline) => deadline !== false)
    .filter(({ at }) => Number.isFinite(at))
    .sort((a, b) => a.at - b.at)[0];
}

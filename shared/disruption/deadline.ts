import { isTrue } from "../api/conditions.ts";
import type { NodeClaim } from "../api/nodeclaim.ts";
import { createdAt } from "../api/objects.ts";
import { expiresAt, lifetimeOf } from "./expiry.ts";
import { whyNotWorking } from "./launch-backoff.ts";
import type { Removal } from "./removal.ts";

export interface Timeouts {
  launchTimeoutMs: number;
  registrationTimeoutMs: number;
  shortestLifetimeMs: number;
  /** When this replica began to act. A claim is not blamed for the time in which nobody worked on it. */
  leaderSince: number;
  /** Azure is at work on the claim's VM. */
  isCreatingVm: boolean;
  /** Its Node works, whatever its status says: a claim that is restored from a backup has none until Azure answers. */
  hasWorkingNode: boolean;
}

type Deadline = Removal & { at: number };

/** When the claim is to be deleted if it gets no further, and why. */
export function nextDeadline(claim: NodeClaim, timeouts: Timeouts): Deadline | undefined {
  const waitingSince = Math.max(createdAt(claim), timeouts.leaderSince);
  const { expireAfter = "Never" } = claim.spec;
  const why = whyNotWorking(claim);
  const isLaunching = !isTrue(claim, "Launched") && !timeouts.hasWorkingNode;
  const isRegistering = !isTrue(claim, "Registered") && !timeouts.hasWorkingNode;
  const deadlines: (Deadline | false)[] = [
    // Every VM is paid for, and this one would be deleted about as soon as it is up.
    !isTrue(claim, "Launched") &&
      lifetimeOf(claim.spec) < timeouts.shortestLifetimeMs && {
        at: createdAt(claim),
        cause: "Expired",
        message: `with an expireAfter of ${expireAfter}, its node would expire before it is of use`,
      },
    isLaunching &&
      !timeouts.isCreatingVm && {
        at: waitingSince + timeouts.launchTimeoutMs,
        cause: "LaunchTimeout",
        message: `no VM could be launched in time${why ? ` (${why})` : ""}`,
      },
    isRegistering && {
      at: waitingSince + timeouts.registrationTimeoutMs,
      cause: "RegistrationTimeout",
      message: "no Node joined in time; /var/log/azure/cluster-provision.log on such a VM says why",
    },
    {
      at: expiresAt(claim),
      cause: "Expired",
      message: `it is older than its expireAfter of ${expireAfter}`,
    },
  ];
  return deadlines
    .filter((deadline) => deadline !== false)
    .filter(({ at }) => Number.isFinite(at))
    .sort((a, b) => a.at - b.at)[0];
}

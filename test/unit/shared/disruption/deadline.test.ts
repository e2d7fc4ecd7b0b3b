import { expect, it } from "vitest";
import { nextDeadline } from "../../../../shared/disruption/deadline.ts";
import { claimAt, NOW } from "../../../support/claims.ts";

const MINUTE = 60_000;
const timeouts = {
  launchTimeoutMs: 5 * MINUTE,
  registrationTimeoutMs: 15 * MINUTE,
  shortestLifetimeMs: MINUTE,
  leaderSince: 0,
  isCreatingVm: false,
};

it.each([
  ["a claim has five minutes to launch", "", "720h", {}, "LaunchTimeout in 4"],
  [
    "a VM that Azure is still creating is not given up",
    "",
    "720h",
    { isCreatingVm: true },
    "RegistrationTimeout in 14",
  ],
  ["a launched claim has fifteen minutes to register", "Launched", "720h", {}, "RegistrationTimeout in 14"],
  ["time without a controller does not count", "", "720h", { leaderSince: NOW }, "LaunchTimeout in 5"],
  ["expiry counts from creation all the same", "Initialized", "1h", { leaderSince: NOW }, "Expired in 59"],
  ["expiry may come first", "Launched", "2m", {}, "Expired in 1"],
  ["no VM is launched to expire at once", "", "0s", {}, "Expired in -1"],
  ["nor soon after", "", "59s", { leaderSince: NOW }, "Expired in -1"],
  ["a restored claim keeps its working node", "", "1h", { hasWorkingNode: true }, "Expired in 59"],
  ["initialization is left to repair", "Registered", "Never", {}, undefined],
])("%s", (_, reached, expireAfter, overrides, want) => {
  const deadline = nextDeadline(claimAt("a", reached, { spec: { expireAfter } }), { ...timeouts, ...overrides });
  expect(deadline && `${deadline.cause} in ${(deadline.at - NOW) / MINUTE}`).toBe(want);
});

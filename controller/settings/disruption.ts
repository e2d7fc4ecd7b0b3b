import { duration, type SettingsTable, trueOrFalse } from "../../shared/service/settings.ts";

export const disruptionSettings = {
  repairsNodes: {
    variable: "NODE_REPAIR",
    schema: trueOrFalse,
    default: "true",
    describe: "Replaces nodes that are NotReady, unhealthy or never initialized, unless many are at once",
  },
  notReadyTimeoutMs: {
    variable: "NODE_NOT_READY_TIMEOUT",
    schema: duration,
    default: "10m",
    describe: "A node that is not Ready for this long is repaired",
  },
  initializationTimeoutMs: {
    variable: "INITIALIZATION_TIMEOUT",
    schema: duration,
    default: "30m",
    describe: "A node that has joined, and is not initialized after this long, is repaired",
  },
  repairDrainMs: {
    variable: "REPAIR_DRAIN_TIMEOUT",
    schema: duration,
    default: "2m",
    describe: "How long the drain of an ill node may take, whatever protects its pods",
  },
  spotAvoidanceMs: {
    variable: "SPOT_AVOIDANCE_DURATION",
    schema: duration,
    default: "5m",
    describe: "How long a size is not launched as spot in a zone, after Azure has given notice on such a VM",
  },
  firstBackoffMs: {
    variable: "LAUNCH_BACKOFF",
    schema: duration,
    default: "15s",
    describe: "How long a pool waits after a claim has failed; it doubles with each further failure",
  },
  longestBackoffMs: {
    variable: "LAUNCH_BACKOFF_MAX",
    schema: duration,
    default: "30m",
    describe: "The longest such wait",
  },
  shortestLifetimeMs: {
    variable: "MINIMUM_NODE_LIFETIME",
    schema: duration,
    default: "10m",
    describe: "No VM is launched for an expireAfter below this, as it would expire before it is of use",
  },
} satisfies SettingsTable;

// The settings that the planner goes by. The controller reads them from its environment, and publishes them for the plugin.
import * as z from "zod";
import {
  commaList,
  duration,
  integer,
  readSettings,
  type SettingsOf,
  type SettingsTable,
  trueOrFalse,
} from "../service/settings.ts";

const dollars = z
  .string()
  .regex(/^\d{1,9}(\.\d+)?$/, "must be an amount of US dollars such as 0.05")
  .transform(Number);
const percent = integer(0, 100);

/** Upstream has these too. Beside it the plugin reads them from its own environment, as nothing publishes them. */
export const schedulingSettings = {
  preferencePolicy: {
    variable: "PREFERENCE_POLICY",
    schema: z.enum(["Respect", "Ignore"], "must be Respect or Ignore"),
    default: "Respect",
    describe:
      "Respect: preferred node affinity, preferred anti-affinity and ScheduleAnyway spreads steer what is bought and consolidated. Ignore: only required rules do",
  },
  minValuesPolicy: {
    variable: "MIN_VALUES_POLICY",
    schema: z.enum(["Strict", "BestEffort"], "must be Strict or BestEffort"),
    default: "Strict",
    describe:
      "Strict: a pod waits rather than get a NodeClaim below its NodePool's minValues. BestEffort: it gets the NodeClaim",
  },
} satisfies SettingsTable;

export const policySettings = {
  batchIdleMs: {
    variable: "BATCH_IDLE_DURATION",
    schema: duration,
    default: "1s",
    describe: "Pending pods are planned together once no new one has come for this long",
  },
  batchMaxMs: {
    variable: "BATCH_MAX_DURATION",
    schema: duration,
    default: "10s",
    describe: "The longest that a stream of new pending pods can put off their planning",
  },
  bindingTimeoutMs: {
    variable: "BINDING_TIMEOUT",
    schema: duration,
    default: "1m",
    describe: "A pod that seems to fit a ready node, but is not bound in this time, is taken not to fit",
  },
  ...schedulingSettings,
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
    describe: "How long the drain of an unhealthy node may take, whatever protects its pods",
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
    describe: "How long a NodePool waits after a NodeClaim has failed; it doubles with each further failure",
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
  minSaving: {
    variable: "CONSOLIDATION_MIN_SAVING",
    schema: dollars,
    default: "0.01",
    describe: "The least that a move which evicts pods must save, in US dollars an hour",
  },
  minSavingPercent: {
    variable: "CONSOLIDATION_MIN_SAVING_PERCENT",
    schema: percent,
    default: "10",
    describe: "The same, in percent of the price of the nodes that are removed",
  },
  evictionCost: {
    variable: "CONSOLIDATION_EVICTION_COST",
    schema: dollars,
    default: "0.001",
    describe: "What a move must save for each pod that it evicts, in US dollars an hour",
  },
  downtimeCost: {
    variable: "CONSOLIDATION_DOWNTIME_COST",
    schema: dollars,
    default: "0.05",
    describe: "What it must save on top for each workload whose pods it evicts all at once, in US dollars an hour",
  },
  fullPercent: {
    variable: "CONSOLIDATION_FULL_PERCENT",
    schema: percent,
    default: "85",
    describe:
      "A node is full when it and its NodePool have this much of a resource requested. It is then replaced only by cheaper nodes that fit its pods",
  },
  fullMinSavingPercent: {
    variable: "CONSOLIDATION_FULL_MIN_SAVING_PERCENT",
    schema: percent,
    default: "30",
    describe: "How much less, in percent, unless the move is from on-demand to spot",
  },
  spotToSpot: {
    variable: "CONSOLIDATION_SPOT_TO_SPOT",
    schema: trueOrFalse,
    default: "true",
    describe: "Whether a spot node may be replaced by a cheaper spot node",
  },
  consolidationIntervalMs: {
    variable: "CONSOLIDATION_INTERVAL",
    schema: duration,
    default: "10s",
    describe: "How often to look for nodes to consolidate, if the cluster or the prices have changed",
  },
  consolidationValidationMs: {
    variable: "CONSOLIDATION_VALIDATION_PERIOD",
    schema: duration,
    default: "15s",
    describe: "How long a node must stay worth removing before it is consolidated",
  },
  consolidationMinAgeMs: {
    variable: "CONSOLIDATION_MIN_NODE_AGE",
    schema: duration,
    default: "1m",
    describe: "Consolidation evicts no pod from a node that has worked for less than this",
  },
  consolidationBackoffMs: {
    variable: "CONSOLIDATION_BACKOFF",
    schema: duration,
    default: "10m",
    describe: "How long a move that went wrong is not tried again. It doubles each time, up to a day",
  },
  bufferNamespaces: {
    variable: "CAPACITY_BUFFER_NAMESPACES",
    schema: commaList,
    default: "",
    describe: "The namespaces whose CapacityBuffers get nodes, with commas between, or * for all. The chart sets it",
  },
  bufferLeadMs: {
    variable: "CAPACITY_BUFFER_LEAD_TIME",
    schema: duration,
    default: "5m",
    describe: "How long before its schedule opens a CapacityBuffer's nodes are bought. A node joins in 2 to 4 minutes",
  },
  surgeBeforeEvict: {
    variable: "SURGE_BEFORE_EVICT",
    schema: trueOrFalse,
    default: "false",
    describe: "Lets Deployments and NodePools opt in to surge-before-evict. The chart sets it, with the permission",
  },
  launchTimeoutMs: {
    variable: "LAUNCH_TIMEOUT",
    schema: duration,
    default: "5m",
    describe: "A NodeClaim that has no VM after this long is deleted",
  },
  registrationTimeoutMs: {
    variable: "REGISTRATION_TIMEOUT",
    schema: duration,
    default: "15m",
    describe: "A NodeClaim that has no Node after this long is deleted",
  },
  terminationPollMs: {
    variable: "TERMINATION_POLL_INTERVAL",
    schema: duration,
    default: "5s",
    describe: "How often a drain, and then the VM's deletion, is checked",
  },
} satisfies SettingsTable;

export interface Policy extends SettingsOf<typeof policySettings> {
  /** Whose choices are made. Filters and state are the same for both. */
  rules: "ours" | "upstream";
  /** The one that new nodes get. Empty where it is not known. */
  kubeletIdentityClientId: string;
  /** How much one search for consolidation may simulate, in pods and nodes looked at. By default it comes to a few seconds. */
  searchEffort: number;
}

export const DEFAULT_POLICY: Policy = {
  ...readSettings(policySettings, { env: {} }),
  rules: "ours",
  kubeletIdentityClientId: "",
  searchEffort: 70_000,
};

/** Upstream takes any saving, however small, and no node is too full for it. Its feature gates are off by default. */
export const UPSTREAM_POLICY: Policy = {
  ...DEFAULT_POLICY,
  rules: "upstream",
  minSaving: 0,
  minSavingPercent: 0,
  evictionCost: 0,
  downtimeCost: 0,
  fullPercent: Infinity,
  fullMinSavingPercent: 0,
  spotToSpot: false,
  consolidationMinAgeMs: 0,
  shortestLifetimeMs: 0,
};

/** Those of the values that are settings of the policy, and of the right type. The others keep their defaults. */
export function policyFrom(values: Record<string, unknown>): Policy {
  const given = Object.entries(DEFAULT_POLICY).map(([key, value]) => [
    key,
    typeof values[key] === typeof value && Array.isArray(values[key]) === Array.isArray(value) ? values[key] : value,
  ]);
  return Object.fromEntries(given) as Policy;
}

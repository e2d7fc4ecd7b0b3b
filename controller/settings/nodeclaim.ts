import { duration, type SettingsTable } from "../../shared/service/settings.ts";

export const claimSettings = {
  launchTimeoutMs: {
    variable: "LAUNCH_TIMEOUT",
    schema: duration,
    default: "5m",
    describe: "A claim that has no VM after this long is deleted",
  },
  registrationTimeoutMs: {
    variable: "REGISTRATION_TIMEOUT",
    schema: duration,
    default: "15m",
    describe: "A claim that has no Node after this long is deleted",
  },
  terminationPollMs: {
    variable: "TERMINATION_POLL_INTERVAL",
    schema: duration,
    default: "5s",
    describe: "How often a drain, and then the VM's deletion, is checked",
  },
  collectionMs: {
    variable: "GARBAGE_COLLECTION_INTERVAL",
    schema: duration,
    default: "2m",
    describe: "How often Azure's VMs and NICs are compared with the claims",
  },
  orphanGraceMs: {
    variable: "GARBAGE_COLLECTION_GRACE_PERIOD",
    schema: duration,
    default: "5m",
    describe: "How long a VM or NIC must be seen without a claim before it is deleted",
  },
} satisfies SettingsTable;

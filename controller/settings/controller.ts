import { operatorSettings } from "../../shared/provider/settings.ts";
import { serviceSettings } from "../../shared/service/common-settings.ts";
import {
  duration,
  optional,
  type SettingsOf,
  type SettingsTable,
  text,
  trueOrFalse,
} from "../../shared/service/settings.ts";
import { disruptionSettings } from "./disruption.ts";
import { claimSettings } from "./nodeclaim.ts";
import { nodeClassSettings } from "./nodeclass.ts";
import { provisioningSettings } from "./provisioning.ts";

export const controllerSettings = {
  standalone: {
    variable: "STANDALONE",
    schema: trueOrFalse.refine(Boolean, "must be true: beside another Karpenter, run only the plugin and the webhook"),
    describe: "Declares that no other Karpenter, Node Auto Provisioning included, manages this cluster",
  },
  ...operatorSettings,
  ...serviceSettings,
  podName: {
    variable: "POD_NAME",
    schema: optional(text),
    describe: "This replica's name in the Lease, which lets it resume at once after a restart; random when not set",
  },
  leaseMs: {
    variable: "LEADER_ELECTION_LEASE_DURATION",
    schema: duration,
    default: "15s",
    describe: "How long a silent leader keeps the Lease; it stops acting after two thirds of this",
  },
  otherKarpenterCheckMs: {
    variable: "OTHER_KARPENTER_CHECK_INTERVAL",
    schema: duration,
    default: "15s",
    describe: "How often to look for another Karpenter",
  },
  ...provisioningSettings,
  ...disruptionSettings,
  ...claimSettings,
  ...nodeClassSettings,
} satisfies SettingsTable;

export type ControllerSettings = SettingsOf<typeof controllerSettings>;

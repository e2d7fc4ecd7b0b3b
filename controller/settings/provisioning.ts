import { schedulingSettings } from "../../shared/scheduling/settings.ts";
import { duration, type SettingsTable } from "../../shared/service/settings.ts";

export const provisioningSettings = {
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
} satisfies SettingsTable;

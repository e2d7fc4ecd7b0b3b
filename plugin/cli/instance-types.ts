import type { Arm } from "../../shared/azure/arm.ts";
import { cloudOf } from "../../shared/azure/cloud.ts";
import { loginSettings } from "../../shared/azure/settings.ts";
import { defaultPricesUrl } from "../../shared/provider/instance-types/price-list.ts";
import { InstanceTypeProvider } from "../../shared/provider/instance-types/provider.ts";
import { operatorSettings } from "../../shared/provider/settings.ts";
import { optional, readSettings } from "../../shared/service/settings.ts";
import type { Context } from "./context.ts";

const { pricesUrl, memoryOverhead, nodeResourceGroup, networkPlugin, networkPluginMode } = operatorSettings;

// The controller's variables, but none is required: a wrong guess here costs a figure in a table, not a node.
const SETTINGS = {
  ...loginSettings,
  pricesUrl: { ...pricesUrl, flag: false },
  memoryOverhead: { ...memoryOverhead, flag: false },
  nodeResourceGroup: { ...nodeResourceGroup, flag: false, schema: optional(nodeResourceGroup.schema) },
  networkPlugin: { ...networkPlugin, flag: false, default: "azure" },
  networkPluginMode: { ...networkPluginMode, flag: false, default: "overlay" },
} as const;

export const sizingSettings = ({ host }: Context) => readSettings(SETTINGS, { env: host.env });

export function providerFor(context: Context, arm: Arm): InstanceTypeProvider {
  const settings = sizingSettings(context);
  const pricesUrl = settings.pricesUrl ?? defaultPricesUrl(cloudOf(settings));
  return new InstanceTypeProvider({ arm, settings, pricesUrl, clock: context.clock });
}

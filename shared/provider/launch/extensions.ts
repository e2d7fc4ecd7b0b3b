import type { VirtualMachineExtension } from "@azure/arm-compute";
import { type Cloud, cloudNamed } from "../../azure/cloud.ts";
import type { OperatorSettings } from "../settings.ts";

/** Runs the command that joins the node, where custom data does not. */
export const JOIN_EXTENSION = "cse-agent-karpenter";
/** Marks the VM as a node of AKS. */
const BILLING_EXTENSION = "computeAksLinuxBilling";

const KINDS = {
  [JOIN_EXTENSION]: {
    publisher: "Microsoft.Azure.Extensions",
    typePropertiesType: "CustomScript",
    typeHandlerVersion: "2.0",
  },
  [BILLING_EXTENSION]: {
    publisher: "Microsoft.AKS",
    typePropertiesType: "Compute.AKS.Linux.Billing",
    typeHandlerVersion: "1.0",
  },
} satisfies Record<string, Partial<VirtualMachineExtension>>;

export type ExtensionName = keyof typeof KINDS;
export const EXTENSION_NAMES = Object.keys(KINDS) as ExtensionName[];

/** In the order of their installation. */
export const extensionsFor = (mode: OperatorSettings["provisionMode"], cloud: Cloud): ExtensionName[] =>
  EXTENSION_NAMES.filter((name) => (name === JOIN_EXTENSION ? mode === "bootstrappingclient" : cloudNamed(cloud.name)));

export const extensionBody = (name: ExtensionName, commandToExecute?: string): Partial<VirtualMachineExtension> => ({
  ...KINDS[name],
  autoUpgradeMinorVersion: true,
  settings: {},
  protectedSettings: name === JOIN_EXTENSION ? { commandToExecute } : undefined,
});

import { AzureError } from "../../../../shared/azure/errors.ts";
import { messageOf } from "../../../../shared/util/errors.ts";
import { type Check, EarlyResult, ok } from "../support/check.ts";
import { configure } from "../support/commands.ts";

const azure: Check = async (examination) => {
  const controller = await examination.controller();
  const { nodeResourceGroup, clusterName, clusterResourceGroup } = controller.settings;
  try {
    await controller.asAdmin((arm) => controller.touchNodeGroup(arm));
    return ok(`It answers for ${nodeResourceGroup}.`);
  } catch (error) {
    if (error instanceof EarlyResult) throw error;
    const result = { status: "failed" as const, details: [messageOf(error)] };
    if (error instanceof AzureError && error.status === 404) {
      return {
        ...result,
        message: `Azure does not know ${nodeResourceGroup}.`,
        fix: "The controller's subscription or node resource group is wrong. Work the values out anew:",
        commands: [configure(clusterName, clusterResourceGroup)],
      };
    }
    return {
      ...result,
      message: "Azure cannot be reached from here.",
      fix: "Check your login, your network and proxy, ARM_CLOUD, and Azure's status page.",
    };
  }
};

export default azure;

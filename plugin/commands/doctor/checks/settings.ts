import type { ManagedCluster } from "../../../../shared/azure/managed-cluster.ts";
import { type OperatorSettings, operatorSettings } from "../../../../shared/provider/settings.ts";
import { obstaclesIn } from "../../../../shared/provider/setup/obstacles.ts";
import { settingsFor } from "../../../../shared/provider/setup/plan.ts";
import { messageOf } from "../../../../shared/util/errors.ts";
import { type Check, ok, skipped } from "../support/check.ts";
import { configure } from "../support/commands.ts";

/** Wrong values of these give VMs that boot, and nodes that do not work. */
const DICTATED_BY_THE_CLUSTER = [
  "location",
  "nodeResourceGroup",
  "networkPlugin",
  "networkPluginMode",
  "networkDataplane",
  "networkPolicy",
  "dnsServiceIp",
  "kubeletIdentityClientId",
] as const;

const WORK_THEM_OUT = "Work the values out anew, and install with them:";

const settings: Check = async (examination) => {
  const controller = await examination.controller();
  try {
    controller.readSettings();
  } catch (error) {
    return {
      status: "failed",
      message: "The controller cannot start with its settings.",
      details: messageOf(error).split("\n  - ").slice(1),
      fix: WORK_THEM_OUT,
      commands: [configure("CLUSTER")],
    };
  }

  const { clusterName, clusterResourceGroup } = controller.settings;
  const cluster = await controller.managedCluster();
  if (!cluster) {
    const obstacle = clusterResourceGroup ? `you cannot read ${clusterName} in Azure` : "ARM_RESOURCE_GROUP is not set";
    return skipped(`They are valid, but were not compared with the cluster: ${obstacle}.`);
  }
  const obstacles = (await examination.hasController()) ? obstaclesIn(cluster) : [];
  if (obstacles.length > 0) {
    return {
      status: "failed",
      message: `Our controller cannot serve ${clusterName}.`,
      details: obstacles,
      fix: "Undo that change to the cluster, or use only the plugin and the webhook.",
    };
  }
  const details = disagreements(controller.settings, cluster);
  if (details.length === 0) return ok(`They agree with ${clusterName} in Azure.`);
  return {
    status: "failed",
    message: `The controller's settings disagree with ${clusterName} in Azure.`,
    details,
    fix: WORK_THEM_OUT,
    commands: [configure(clusterName, clusterResourceGroup)],
  };
};

function disagreements(given: OperatorSettings, cluster: ManagedCluster): string[] {
  const unused = { subscriptionId: "", resourceGroup: "", subnetId: "", sshPublicKey: "", namespace: "" };
  const right = settingsFor({ cluster, identityName: "", ...unused });
  return DICTATED_BY_THE_CLUSTER.flatMap((key) => {
    const { variable } = operatorSettings[key];
    const [has, needs] = [given[key], right[variable]];
    if (has === undefined || needs === undefined || has.toLowerCase() === needs.toLowerCase()) return [];
    return `${variable} is "${has}", and the cluster has "${needs}"`;
  });
}

export default settings;

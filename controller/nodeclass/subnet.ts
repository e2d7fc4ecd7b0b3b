import { falseBecause, TRUE } from "../../shared/api/conditions.ts";
import type { NodeClass } from "../../shared/api/nodeclass.ts";
import { AzureError } from "../../shared/azure/errors.ts";
import { isManagedSubnet, parseSubnetId, sameId } from "../../shared/azure/ids.ts";
import { messageOf } from "../../shared/util/errors.ts";
import { keepsCondition, type Prober } from "./probe.ts";
import type { StepResult } from "./step.ts";

interface Cluster {
  subnetId: string;
  nodeResourceGroup: string;
}

/** Why nodes of this cluster cannot go into a subnet, as far as its ID tells. */
export function problemWithSubnet(id: string, { subnetId, nodeResourceGroup }: Cluster): string | undefined {
  const [subnet, clusterSubnet] = [parseSubnetId(id), parseSubnetId(subnetId)];
  if (!subnet || !clusterSubnet) return `${id} is not the ID of a subnet`;
  if (sameId(id, subnetId)) return undefined;
  if (isManagedSubnet(clusterSubnet, nodeResourceGroup))
    return "a cluster in a virtual network that AKS manages can use only its own subnet; remove spec.vnetSubnetID";
  if (sameId(subnet.vnetId, clusterSubnet.vnetId)) return undefined;
  return `spec.vnetSubnetID must be a subnet of the cluster's virtual network, ${clusterSubnet.vnetId}`;
}

export const subnetStep =
  (cluster: Cluster, probe: Prober) =>
  async (nodeClass: NodeClass, signal: AbortSignal): Promise<StepResult> => {
    const id = nodeClass.spec?.vnetSubnetID || cluster.subnetId;
    const problem = problemWithSubnet(id, cluster);
    if (problem) return { verdicts: { SubnetsReady: falseBecause("SubnetIDInvalid", problem) } };

    const { error, validForMs } = await probe(id, signal);
    const failure =
      error instanceof AzureError && error.status === 404
        ? falseBecause("SubnetNotFound", `there is no subnet ${id}`)
        : falseBecause("SubnetUnknownError", `cannot read subnet ${id}: ${messageOf(error)}`);
    const isReady = !error || keepsCondition(nodeClass, "SubnetsReady", error);
    return { verdicts: { SubnetsReady: isReady ? TRUE : failure }, requeueAfterMs: validForMs };
  };

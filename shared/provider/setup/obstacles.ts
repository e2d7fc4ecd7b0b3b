import type { ManagedCluster } from "../../azure/managed-cluster.ts";

/** Why our controller could not launch working nodes in this cluster. The plugin and the webhook need none of it. */
export function obstaclesIn({ properties: cluster }: ManagedCluster): string[] {
  const { networkProfile: network = {}, agentPoolProfiles: pools = [], httpProxyConfig: proxy } = cluster;
  const obstacles: [present: unknown, why: string][] = [
    [
      cluster.nodeProvisioningProfile?.mode === "Auto",
      "Node Auto Provisioning is on, and two Karpenters delete each other's VMs",
    ],
    [
      !["azure", "none"].includes(network.networkPlugin ?? ""),
      `its network plugin is ${network.networkPlugin}; only Azure CNI and your own CNI are supported`,
    ],
    [network.networkPolicy === "calico", "it uses Calico, which our nodes do not set up"],
    [network.ipFamilies?.includes("IPv6"), "it uses IPv6, and our nodes get IPv4 only"],
    [
      network.loadBalancerSku?.toLowerCase() === "basic",
      "it has a Basic load balancer, and our nodes need a Standard one",
    ],
    [pools.some((pool) => pool.podSubnetID), "its pods have a subnet of their own, which our nodes do not set up"],
    [
      pools.some((pool) => pool.osType === "Windows"),
      "it has Windows node pools, beside which Karpenter is not supported",
    ],
    [proxy?.httpProxy || proxy?.httpsProxy, "its nodes go through an HTTP proxy, which ours do not set up"],
    [!cluster.identityProfile?.kubeletidentity, "it uses a service principal; move it to a managed identity"],
    [cluster.enableRBAC === false, "it has no Kubernetes RBAC, and so no bootstrap token for nodes to join with"],
    [
      cluster.nodeResourceGroupProfile?.restrictionLevel === "ReadOnly",
      "its node resource group is locked down, so no VM can be created there",
    ],
  ];
  return obstacles.filter(([present]) => present).map(([, why]) => why);
}

import type { Tags } from "../tags.ts";

export interface NicDesign {
  name: string;
  location: string;
  tags: Tags;
  subnetId: string;
  isAccelerated: boolean;
  /** Left out in a subnet of AKS's own, which has the group attached already. */
  securityGroupId?: string;
  backendPoolIds: string[];
  /** More than one where pods take their addresses from the node's subnet. */
  addresses: number;
}

export function nicBody(design: NicDesign) {
  const { name, location, tags, securityGroupId, backendPoolIds } = design;
  const address = { privateIPAllocationMethod: "Dynamic", subnet: { id: design.subnetId } };
  const pools = backendPoolIds.length > 0 && { loadBalancerBackendAddressPools: backendPoolIds.map((id) => ({ id })) };
  const secondaries = Array.from({ length: design.addresses - 1 }, (_, index) => ({
    name: `ipconfig${index + 1}`,
    properties: { primary: false, ...address },
  }));
  return {
    location,
    tags,
    properties: {
      enableAcceleratedNetworking: design.isAccelerated,
      enableIPForwarding: false,
      ...(securityGroupId && { networkSecurityGroup: { id: securityGroupId } }),
      ipConfigurations: [{ name, properties: { primary: true, ...address, ...pools } }, ...secondaries],
    },
  };
}

/** A VM or a NIC in the node resource group. */
export interface AzureResource {
  /** In lower case, as Azure varies it. */
  name: string;
  tags: Record<string, string>;
  /** Azure's provisioning state: `Creating`, `Updating`, `Succeeded`, `Failed` or `Deleting`. */
  state: string;
  /** It has our owner tag and this cluster's tag. */
  isOurs: boolean;
}

export interface Machine extends AzureResource {
  providerID: string;
}

export interface Nic extends AzureResource {
  /** A VM holds it. */
  isAttached: boolean;
}

/** The name of a claim's VM, NIC, OS disk and Node. */
export const machineName = (claimName: string): string => `aks-${claimName}`;

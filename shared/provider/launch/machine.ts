import type { VirtualMachine } from "@azure/arm-compute";
import type { CapacityType } from "../instance-types/offerings.ts";
import { zoneLabel } from "../instance-types/zones.ts";
import type { Tags } from "../tags.ts";

/** A VM or a NIC in the node resource group. */
export interface AzureResource {
  /** In lower case, as Azure varies it. */
  name: string;
  tags: Tags;
  /** Azure's provisioning state: `Creating`, `Updating`, `Succeeded`, `Failed` or `Deleting`. */
  state: string;
  /** It has our owner tag and this cluster's tag. */
  isOurs: boolean;
}

/** What a VM was built as. None of it can change afterwards. */
export interface Build {
  size: string;
  /** As the zone label has it: `westus2-1`, or `0` for a regional VM. */
  zone: string;
  capacityType: CapacityType;
  imageID: string;
}

export interface Machine extends AzureResource, Build {
  providerID: string;
  identities: string[];
  ultraSsd: boolean;
}

export interface Nic extends AzureResource {
  /** A VM holds it. */
  isAttached: boolean;
}

const PREFIX = "aks-";
const LONGEST_CLAIM_NAME = 63 - PREFIX.length;

/** The name of a claim's VM, NIC, OS disk and Node. */
export const machineName = (claimName: string): string => PREFIX + claimName;

export const claimNameOf = (name: string): string | undefined =>
  name.startsWith(PREFIX) ? name.slice(PREFIX.length) : undefined;

/** Why a claim of this name cannot have a VM, whose name must also serve as a host name. */
export function nameProblem(claimName: string): string | undefined {
  if (claimName.length > LONGEST_CLAIM_NAME) {
    return `the name has ${claimName.length} characters, and a VM's leaves room for ${LONGEST_CLAIM_NAME}`;
  }
  return /^[a-z0-9]([a-z0-9-]*[a-z0-9])?$/.test(claimName)
    ? undefined
    : "the name must be lower-case letters and digits, with only dashes between them";
}

export function buildOf(vm: VirtualMachine): Build {
  const image = vm.storageProfile?.imageReference;
  return {
    size: vm.hardwareProfile?.vmSize ?? "",
    zone: zoneLabel(vm.location, vm.zones?.[0]),
    capacityType: vm.priority === "Spot" ? "spot" : "on-demand",
    imageID: image?.communityGalleryImageId ?? image?.id ?? "",
  };
}

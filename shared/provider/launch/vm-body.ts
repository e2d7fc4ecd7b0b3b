import type { OSDisk, SecurityProfile, VirtualMachine } from "@azure/arm-compute";
import type { NodeClassSpec } from "../../api/nodeclass.ts";
import { imageReference } from "../images/ids.ts";
import type { InstanceType } from "../instance-types/instance-type.ts";
import { armZones } from "../instance-types/zones.ts";
import type { OperatorSettings } from "../settings.ts";
import type { DesiredState } from "./desired-state.ts";
import type { Build } from "./machine.ts";

export interface VmDesign extends Build, Pick<DesiredState, "tags" | "identities"> {
  name: string;
  nicId: string;
  customData: string;
  osDisk: InstanceType["osDisk"];
  security: NodeClassSpec["security"];
  ultraSsd: boolean;
  fips1403Encryption?: boolean;
}

type Settings = Pick<OperatorSettings, "location" | "adminUsername" | "sshPublicKey" | "diskEncryptionSetId">;

const SPOT = { priority: "Spot", evictionPolicy: "Delete", billingProfile: { maxPrice: -1 } };

export function vmBody(design: VmDesign, settings: Settings): VirtualMachine {
  const { location, adminUsername, sshPublicKey } = settings;
  return {
    location,
    tags: design.tags,
    zones: armZones(design.zone),
    identity: identityOf(design.identities),
    hardwareProfile: { vmSize: design.size },
    storageProfile: { imageReference: imageReference(design.imageID), osDisk: osDisk(design, settings) },
    networkProfile: { networkInterfaces: [{ id: design.nicId, primary: true, deleteOption: "Delete" }] },
    osProfile: {
      computerName: design.name,
      adminUsername,
      customData: design.customData,
      linuxConfiguration: {
        disablePasswordAuthentication: true,
        ssh: { publicKeys: [{ path: `/home/${adminUsername}/.ssh/authorized_keys`, keyData: sshPublicKey }] },
      },
    },
    ...(design.capacityType === "spot" ? SPOT : { priority: "Regular" }),
    securityProfile: securityProfile(design.security),
    additionalCapabilities: additionalCapabilities(design),
  };
}

const additionalCapabilities = ({ ultraSsd, fips1403Encryption }: VmDesign) =>
  ultraSsd || fips1403Encryption
    ? { ultraSSDEnabled: ultraSsd || undefined, enableFips1403Encryption: fips1403Encryption || undefined }
    : undefined;

export const identityOf = (ids: string[]): VirtualMachine["identity"] =>
  ids.length > 0
    ? { type: "UserAssigned", userAssignedIdentities: Object.fromEntries(ids.map((id) => [id, {}])) }
    : undefined;

const osDisk = ({ name, osDisk: { sizeGB, placement } }: VmDesign, settings: Settings): OSDisk => ({
  name,
  diskSizeGB: sizeGB,
  createOption: "FromImage",
  deleteOption: "Delete",
  ...(placement && { caching: "ReadOnly", diffDiskSettings: { option: "Local", placement } }),
  ...(settings.diskEncryptionSetId && { managedDisk: { diskEncryptionSet: { id: settings.diskEncryptionSetId } } }),
});

function securityProfile({ encryptionAtHost, trustedLaunch }: VmDesign["security"] = {}): SecurityProfile | undefined {
  const { vtpm = false, secureBoot = false } = trustedLaunch ?? {};
  if (!vtpm && !secureBoot) return encryptionAtHost === undefined ? undefined : { encryptionAtHost };
  const uefiSettings = { secureBootEnabled: secureBoot, vTpmEnabled: vtpm };
  return { encryptionAtHost, securityType: "TrustedLaunch", uefiSettings };
}

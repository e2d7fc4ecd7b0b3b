import { randomUUID } from "node:crypto";

export const UBUNTU = "AKSUbuntu-38d80f77-467a-481f-a8d4-09b6d4220bd2";
export const AT_ONCE = { vmCreateMs: 0, vmDeleteMs: 0, extensionMs: 0, pollSeconds: 0 };

export const collect = async (pages) => {
  const items = [];
  for await (const item of pages) items.push(item);
  return items;
};

export const image = (definition, version = "latest") => ({
  communityGalleryImageId: `/CommunityGalleries/${UBUNTU}/images/${definition}/versions/${version}`,
});

export const groupOf = (azure) => azure.settings.AZURE_NODE_RESOURCE_GROUP;
export const idOf = (azure, path) =>
  `/subscriptions/${azure.subscriptionId}/resourceGroups/${groupOf(azure)}/providers/Microsoft.${path}`;
export const nicId = (azure, name) => idOf(azure, `Network/networkInterfaces/${name}`);
export const vmId = (azure, name) => idOf(azure, `Compute/virtualMachines/${name}`);

export function putNic(
  azure,
  name,
  { subnet = azure.settings.VNET_SUBNET_ID, pools, addresses = 1, ...properties } = {},
) {
  const ipConfigurations = Array.from({ length: addresses }, (_, at) => ({
    name: `ipconfig${at}`,
    properties: {
      primary: at === 0,
      subnet: { id: subnet },
      loadBalancerBackendAddressPools: pools?.map((id) => ({ id })),
    },
  }));
  const body = { location: azure.location, properties: { ipConfigurations, ...properties } };
  return azure.rest("PUT", nicId(azure, name), { body });
}

/** A VM in the SDK's flat model. `size`, `imageReference`, `osDisk` and `osProfile` change those parts. */
function vmModel(azure, name, changes = {}) {
  const {
    size = "Standard_D4s_v3",
    imageReference = image("2404gen2containerd"),
    osDisk,
    osProfile,
    ...rest
  } = changes;
  const publicKeys = [{ path: "/home/azureuser/.ssh/authorized_keys", keyData: azure.settings.SSH_PUBLIC_KEY }];
  return {
    location: azure.location,
    hardwareProfile: { vmSize: size },
    storageProfile: { imageReference, osDisk: { name, diskSizeGB: 128, createOption: "FromImage", ...osDisk } },
    networkProfile: { networkInterfaces: [{ id: nicId(azure, name), primary: true, deleteOption: "Delete" }] },
    osProfile: {
      computerName: name,
      adminUsername: "azureuser",
      customData: btoa("#!/bin/bash\necho top-secret"),
      linuxConfiguration: { disablePasswordAuthentication: true, ssh: { publicKeys } },
      ...osProfile,
    },
    ...rest,
  };
}

export const putVm = (azure, name, changes = {}, options = {}) =>
  azure.compute.virtualMachines.createOrUpdate(groupOf(azure), name, vmModel(azure, name, changes), {
    updateIntervalInMs: 10,
    ...options,
  });

/** Makes a NIC and a VM, and waits for the outcome. */
export async function launch(azure, { name = `vm-${randomUUID()}`, nic, ...changes } = {}, options = {}) {
  await putNic(azure, name, nic);
  return putVm(azure, name, changes, options).pollUntilDone();
}

import { describe, expect, it, onTestFinished } from "vitest";
import { ENCRYPTION_SET_ID } from "../../../../sandbox/azure/subscription.ts";
import { useAzure } from "../../../support/azure.ts";
import { AT_ONCE, collect, groupOf, image, launch, nicId, putNic, putVm, vmId } from "./requests.ts";

const azure = useAzure({ timings: { ...AT_ONCE, nicReservationMs: 180_000 } });
const vms = () => azure.compute.virtualMachines;
const quick = { updateIntervalInMs: 10 };

async function slow(timings) {
  await azure.control.setTimings(timings);
  onTestFinished(() => azure.control.setTimings(AT_ONCE));
}

describe("a VM's life", () => {
  it("is created, boots from its request, and is deleted with its NIC", async () => {
    const vm = await launch(azure, { name: "one", zones: ["2"], size: "Standard_NC4as_T4_v3" });
    const [newest] = await azure.control.images("2404gen2containerd");
    expect(vm).toMatchObject({ provisioningState: "Succeeded", etag: '"1"', zones: ["2"] });
    expect(vm.storageProfile.imageReference.exactVersion).toBe(newest.version);
    expect(vm.osProfile.customData).toBeUndefined();
    expect(azure.booted.get("one")).toMatchObject({
      providerID: `azure:///subscriptions/${azure.subscriptionId}/resourceGroups/mc_sandbox-rg_sandbox_westus2/providers/Microsoft.Compute/virtualMachines/one`,
      zone: "2",
      size: { vCPUs: 4, memoryGiB: 28, arch: "amd64", gpus: 1 },
      customData: btoa("#!/bin/bash\necho top-secret"),
    });
    expect((await azure.rest("DELETE", nicId(azure, "one"))).body.error.code).toBe("NicInUse");

    await vms().delete(groupOf(azure), "ONE", quick);
    expect(azure.booted.has("one")).toBe(false);
    expect((await azure.rest("GET", nicId(azure, "one"))).status).toBe(404);
    expect((await azure.rest("DELETE", vmId(azure, "one"))).status).toBe(204);
  });

  it("cancels a create that a delete overtakes, and never boots it", async () => {
    await slow({ vmCreateMs: 600_000 });
    await putNic(azure, "overtaken");
    const poller = putVm(azure, "overtaken");
    await poller.submitted();
    expect((await vms().get(groupOf(azure), "overtaken")).provisioningState).toBe("Creating");
    await vms().delete(groupOf(azure), "overtaken", quick);
    await expect(poller.pollUntilDone()).rejects.toThrow(/canceled/);
    expect(azure.booted.has("overtaken")).toBe(false);
  });

  it("refuses changes while it is being deleted, and polling URLs that were altered", async () => {
    await launch(azure, { name: "going" });
    await slow({ vmDeleteMs: 600_000, pollSeconds: 7 });
    const { status, headers } = await azure.rest("DELETE", vmId(azure, "going"));
    expect([status, headers["retry-after"]]).toEqual([202, "7"]);
    expect((await azure.rest("GET", headers["azure-asyncoperation"])).body.status).toBe("InProgress");
    expect((await azure.rest("GET", headers.location)).status).toBe(202);
    expect((await azure.rest("GET", headers.location.replace("&s=", "&s=x"))).status).toBe(400);
    expect((await azure.rest("PATCH", vmId(azure, "going"), { body: { tags: {} } })).status).toBe(409);
  });

  it("replaces tags and merges identities on PATCH", async () => {
    const [first, second] = [azure.settings.NODE_IDENTITIES, `${azure.settings.NODE_IDENTITIES}-2`];
    const identity = (id) => ({ type: "UserAssigned", userAssignedIdentities: { [id]: {} } });
    await launch(azure, { name: "patched", tags: { old: "1" }, identity: identity(first) });
    const vm = await vms().update(groupOf(azure), "patched", { tags: { new: "2" }, identity: identity(second) }, quick);
    expect([vm.tags, vm.etag]).toEqual([{ new: "2" }, '"2"']);
    expect(Object.keys(vm.identity.userAssignedIdentities)).toEqual([first, second]);
  });

  it("lists every VM over pages, though one is deleted in between", async () => {
    for (const name of ["p1", "p2", "p3"]) await azure.control.plant({ kind: "vm", name });
    await azure.control.setLimits({ pageSize: 1 });
    onTestFinished(() => azure.control.setLimits({ pageSize: 1000 }));
    const seen = [];
    for await (const { name, id } of vms().list(groupOf(azure))) {
      if (name === "p1") await azure.control.deleteVm("p1");
      if (/^p\d$/.test(name)) seen.push(id.split("/").slice(4).join("/"));
    }
    expect(seen).toEqual(
      [1, 2, 3].map((n) => `MC_SANDBOX-RG_SANDBOX_WESTUS2/providers/Microsoft.Compute/virtualMachines/p${n}`),
    );
  });
});

describe("a second PUT", () => {
  it("fails its precondition with If-None-Match, and is an update without", async () => {
    await launch(azure, { name: "twice" }, { ifNoneMatch: "*" });
    await expect(putVm(azure, "twice", {}, { ifNoneMatch: "*" })).rejects.toMatchObject({ statusCode: 412 });
    await expect(putVm(azure, "twice", {}, { ifMatch: '"9"' })).rejects.toMatchObject({ statusCode: 412 });
    expect(await putVm(azure, "twice", { tags: { a: "b" } })).toMatchObject({ tags: { a: "b" }, etag: '"2"' });
  });

  it.each([
    ["customData", { osProfile: { customData: btoa("other") } }],
    ["zones", { zones: ["1"] }],
    ["imageReference", { imageReference: image("2204gen2containerd") }],
    ["priority", { priority: "Spot" }],
    ["osDisk", { osDisk: { name: "other" } }],
    ["vmSize", { size: "Standard_D8s_v3" }],
  ])("may not change %s", async (target, changes) => {
    const { name } = await launch(azure);
    const message = `Changing property '${target}' is not allowed.`;
    await expect(putVm(azure, name, changes)).rejects.toMatchObject({ code: "PropertyChangeNotAllowed", message });
  });
});

const ephemeral = (diskSizeGB, placement) => ({
  diskSizeGB,
  caching: "ReadOnly",
  diffDiskSettings: { option: "Local", placement },
});
const trusted = {
  imageReference: image("2404gen2TLcontainerd"),
  securityProfile: { securityType: "TrustedLaunch", uefiSettings: { vTpmEnabled: true } },
};
const tags = (count) => Object.fromEntries(Array.from({ length: count }, (_, at) => [`tag${at}`, ""]));
const bytes = (count) => ({ customData: Buffer.alloc(count).toString("base64") });
const sshKey = (path, keyData) => ({
  linuxConfiguration: { disablePasswordAuthentication: true, ssh: { publicKeys: [{ path, keyData }] } },
});
const generation1 = { size: "Standard_D2_v3", imageReference: image("2404containerd") };
const ultra = { size: "Standard_D2s_v5", additionalCapabilities: { ultraSSDEnabled: true } };

describe("a new VM", () => {
  it.each([
    ["an ephemeral disk that fills the cache", { osDisk: ephemeral(100, "CacheDisk") }],
    ["an ephemeral disk that leaves trusted launch its GiB", { ...trusted, osDisk: ephemeral(99, "CacheDisk") }],
    ["an ephemeral disk on NVMe", { size: "Standard_D4ds_v6", osDisk: ephemeral(220, "NvmeDisk") }],
    ["arm64", { size: "Standard_D2ps_v5", imageReference: image("2404gen2arm64containerd") }],
    ["generation 1", generation1],
    ["spot", { priority: "Spot", evictionPolicy: "Delete", billingProfile: { maxPrice: -1 } }],
    ["50 tags", { tags: tags(50) }],
    ["65,535 bytes of custom data", { osProfile: bytes(65_535) }],
    ["Ultra SSD in a zone that has it", { ...ultra, zones: ["1"] }],
    ["a disk encryption set", { osDisk: { managedDisk: { diskEncryptionSet: { id: ENCRYPTION_SET_ID } } } }],
    ["a zone-restricted size without a zone", { size: "Standard_L8s_v3", zones: [] }],
  ])("is accepted with %s", async (_, changes) => {
    expect((await launch(azure, changes)).provisioningState).toBe("Succeeded");
  });

  it.each([
    ["an unknown size", { size: "Standard_Z9" }, "InvalidParameter", /VM size is not valid/],
    ["a restricted size", { size: "Standard_M64s" }, "SkuNotAvailable", /Standard_M64s/],
    ["a restricted zone", { size: "Standard_L8s_v3", zones: ["2"] }, "SkuNotAvailable", /westus2/],
    ["a zone's label for its name", { zones: ["westus2-1"] }, "InvalidAvailabilityZone", /westus2-1/],
    ["spot on a size without it", { size: "Standard_B4ms", priority: "Spot" }, "SkuNotAvailable", /B4ms/],
    ["an eviction policy without spot", { evictionPolicy: "Delete" }, "InvalidParameter", /only on Azure Spot/],
    ["another region", { location: "eastus" }, "LocationNotAvailableForResourceType", /eastus/],
    ["a disk that fits only in decimal GB", { osDisk: ephemeral(101, "CacheDisk") }, "NotSupported", /than 100 GB/],
    ["no room for trusted launch", { ...trusted, osDisk: ephemeral(100, "CacheDisk") }, "NotSupported", /than 99 GB/],
    ["a placement that the size lacks", { osDisk: ephemeral(30, "NvmeDisk") }, "NotSupported", /NvmeDisk/],
    ["an ephemeral disk on a diskless size", { size: "Standard_D2s_v5", osDisk: ephemeral(30) }, "NotSupported", /D2s/],
    ["a disk smaller than the image", { osDisk: { diskSizeGB: 29 } }, "InvalidParameter", /29 GB/],
    ["the wrong generation", { size: "Standard_D2_v3" }, "BadRequest", /Generation '2'/],
    ["the wrong architecture", { size: "Standard_D2ps_v5" }, "BadRequest", /architecture is 'x64'/],
    ["trusted launch on a plain image", { securityProfile: trusted.securityProfile }, "BadRequest", /provided image/],
    [
      "encryption at host on a size without it",
      { ...generation1, securityProfile: { encryptionAtHost: true } },
      "InvalidParameter",
      /Encryption at host/,
    ],
    ["Ultra SSD in a zone without it", { ...ultra, zones: ["3"] }, "InvalidParameter", /Ultra SSD/],
    ["a missing version", { imageReference: image("2404gen2containerd", "1.2.3") }, "GalleryImageNotFound", /1\.2\.3/],
    ["a community FIPS image", { imageReference: image("2004gen2fipscontainerd") }, "GalleryImageNotFound", /fips/],
    ["51 tags", { tags: tags(51) }, "TooManyTags", /51/],
    ["a slash in a tag", { tags: { "a/b": "" } }, "InvalidTagNameCharacters", /a\/b/],
    ["tags that differ by case", { tags: { a: "", A: "" } }, "DuplicateTagName", /'A'/],
    ["a long tag value", { tags: { a: "x".repeat(257) } }, "InvalidTagValueLength", /256/],
    ["65,536 bytes of custom data", { osProfile: bytes(65_536) }, "InvalidParameter", /87380/],
    ["custom data in plain text", { osProfile: { customData: "#!/bin/bash" } }, "InvalidParameter", /Base64/],
    [
      "a bad SSH key",
      { osProfile: sshKey("/home/azureuser/.ssh/authorized_keys", "ssh-rsa AAAA") },
      "InvalidParameter",
      /keyData/,
    ],
    ["another user's SSH path", { osProfile: { adminUsername: "other" } }, "InvalidParameter", /home\/other/],
    ["a name of 65 characters", { name: "n".repeat(65) }, "InvalidParameter", /entity name/],
    ["a member that it does not model", { licenseType: "None" }, "BadRequest", /member 'licenseType'/],
    [
      "accelerated networking on a size without it",
      { size: "Standard_B4ms", nic: { enableAcceleratedNetworking: true } },
      "VMSizeIsNotPermittedToEnableAcceleratedNetworking",
      /B4ms/,
    ],
  ])("is refused with %s", async (_, changes, code, message) => {
    const before = (await azure.control.vms()).length;
    await expect(launch(azure, changes)).rejects.toMatchObject({ code, message: expect.stringMatching(message) });
    expect(await azure.control.vms()).toHaveLength(before);
  });

  it("needs the auxiliary token for a shared image", async () => {
    const gallery = `/subscriptions/${azure.settings.SIG_SUBSCRIPTION_ID}/resourceGroups/AKS-AzureLinux/providers/Microsoft.Compute/galleries/AKSAzureLinux`;
    const changes = { imageReference: { id: `${gallery}/images/V3gen2fips/versions/latest` } };
    const bearing = (token) => ({ requestOptions: { headers: { "x-ms-authorization-auxiliary": `Bearer ${token}` } } });
    const { body } = await azure.rest("GET", `/auxiliary-token?scope=${azure.scope}`, { token: false });
    const ordinary = (await azure.credential.getToken(azure.scope)).token;
    await expect(launch(azure, changes)).rejects.toMatchObject({ code: "LinkedAuthorizationFailed" });
    await expect(launch(azure, changes, bearing(ordinary))).rejects.toMatchObject({ statusCode: 401 });
    expect((await launch(azure, changes, bearing(body.Token))).provisioningState).toBe("Succeeded");
  });

  it("boots on a size that has only NVMe only if the admin's image names it", async () => {
    const on = async (definition, diskControllerTypes) => {
      const id = await azure.control.addOwnImage({ definition, version: "1.0.0", diskControllerTypes });
      return launch(azure, { size: "Standard_D4ds_v6", imageReference: { id } });
    };
    await expect(on("scsi", undefined)).rejects.toThrow("cannot boot with OS image or disk");
    expect((await on("both", "SCSI, NVMe")).provisioningState).toBe("Succeeded");
  });

  it("boots from the admin's own gallery where the version is replicated", async () => {
    const here = await azure.control.addOwnImage({ definition: "gold", version: "1.0.0" });
    const away = await azure.control.addOwnImage({ definition: "gold", version: "2.0.0", regions: ["East US"] });
    expect((await launch(azure, { imageReference: { id: here } })).storageProfile.imageReference.id).toBe(here);
    await expect(launch(azure, { imageReference: { id: away } })).rejects.toMatchObject({
      code: "GalleryImageNotFound",
    });
    expect(await azure.compute.galleryImages.get("sandbox-rg", "golden", "gold")).toMatchObject({
      architecture: "x64",
    });
  });
});

describe("quota", () => {
  it("counts VMs by family, spot apart, and gives their vCPUs back", async () => {
    await azure.control.setQuota("standardESv5Family", 40);
    await launch(azure, { name: "sixteen", size: "Standard_E16s_v5" });
    await launch(azure, { size: "Standard_E32s_v5", priority: "Spot" });
    const usages = await collect(azure.compute.usage.list(azure.location));
    expect(usages.find(({ name }) => name.value === "standardESv5Family")).toMatchObject({
      currentValue: 16,
      limit: 40,
    });
    await expect(launch(azure, { size: "Standard_E32s_v5" })).rejects.toThrow(
      /standardESv5Family Cores quota.*Current Limit: 40, Current Usage: 16, Additional Required: 32/,
    );
    await azure.control.deleteVm("sixteen");
    expect((await launch(azure, { size: "Standard_E32s_v5" })).provisioningState).toBe("Succeeded");
  });
});

describe("extensions", () => {
  const script = {
    publisher: "Microsoft.Azure.Extensions",
    typePropertiesType: "CustomScript",
    typeHandlerVersion: "2.0",
    protectedSettings: { commandToExecute: "join" },
  };
  const add = (name, changes = {}) =>
    azure.compute.virtualMachineExtensions
      .createOrUpdate(groupOf(azure), name, "cse", { location: azure.location, ...script, ...changes }, quick)
      .pollUntilDone();

  it("boot a VM whose custom data is a cloud-config, and keep their command secret", async () => {
    const { name } = await launch(azure, { osProfile: { customData: btoa("#cloud-config\n") } });
    expect(azure.booted.has(name)).toBe(false);
    expect(await add(name)).toMatchObject({ provisioningState: "Succeeded", protectedSettings: undefined });
    expect(azure.booted.get(name).extensionCommand).toBe("join");
    expect(await azure.control.customData(name)).toEqual({ customData: "#cloud-config\n", extensionCommand: "join" });
  });

  it("fail their VM when they fail", async () => {
    await azure.control.fail({ operation: "create-vm", boots: false, times: 1 });
    const { name } = await launch(azure);
    await expect(add(name)).rejects.toThrow(/VMExtensionProvisioningError/);
    expect((await vms().get(groupOf(azure), name)).provisioningState).toBe("Failed");
  });

  it("are refused when unknown, or before the VM runs", async () => {
    const { name } = await launch(azure);
    await expect(add(name, { typeHandlerVersion: "9.0" })).rejects.toMatchObject({ code: "ArtifactNotFound" });
    await azure.control.fail({ operation: "create-vm", error: "AllocationFailed", times: 1 });
    await expect(launch(azure, { name: "off" })).rejects.toThrow(/AllocationFailed/);
    await expect(add("off")).rejects.toThrow(/VM is not running/);
  });
});

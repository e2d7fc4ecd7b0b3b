import { beforeAll, describe, expect, it } from "vitest";
import { ENCRYPTION_SET_ID } from "../../sandbox/azure/subscription.ts";
import { Annotation, Label } from "../../shared/api/names.ts";
import { launchesOf, onDemand, QUICK, sizes, spot, zones } from "../support/launching.ts";
import { nodeClaim, requirement } from "../support/objects.ts";
import { useSandbox } from "../support/sandbox.ts";

const IMAGES = [
  ["Ubuntu2204", "D2s_v5", "amd64", "2204gen2containerd"],
  ["Ubuntu2204", "D2ps_v5", "arm64", "2204gen2arm64containerd"],
  ["Ubuntu2404", "D2_v3", "amd64", "2404containerd"],
  ["Ubuntu2404", "D2ps_v5", "arm64", "2404gen2arm64containerd"],
  ["AzureLinux", "D2s_v5", "amd64", "V3gen2"],
  ["AzureLinux", "D2ps_v5", "arm64", "V3gen2arm64"],
  ["Ubuntu", "NC4as_T4_v3", "amd64", "2404gen2containerd"],
];

/** The tests that hold in both modes. `reference` is the field of the VM that names its image. */
function itLaunches(sandbox, { extensions, reference }) {
  const launches = launchesOf(sandbox);
  beforeAll(() => launches.addClass());

  it("joins a node of every family and architecture, from the right image", async () => {
    await Promise.all(
      IMAGES.map(async ([imageFamily, size, arch, definition], index) => {
        const name = `image-${index}`;
        await launches.addClass(name, { imageFamily });
        const node = await sandbox.kube.nodes.get(await launches.addNode(name, { requirements: [sizes(size)] }, name));
        const { status } = await sandbox.kube.claims.get(name);
        expect(node.metadata.labels).toMatchObject({ [Label.arch]: arch, [Label.instanceType]: `Standard_${size}` });
        expect(status.providerID).toBe(node.spec.providerID);
        expect(status.imageID).toContain(`/images/${definition}/versions/`);
        expect((await launches.vmOf(name)).properties.storageProfile.imageReference[reference]).toBe(status.imageID);
        expect((await sandbox.azure.extensions(`aks-${name}`)).map((each) => each.name)).toEqual(extensions);
      }),
    );
  });

  it("spends one read to look, one write for each part and one poll for each operation", async () => {
    const after = (await sandbox.azure.requests()).at(-1).id;
    await launches.addNode("thrifty");
    const requests = await sandbox.azure.requests({ after, name: "aks-thrifty" });
    const all = [
      ...["get-vm", "create-nic", "create-vm", "poll-operation"],
      ...extensions.flatMap(() => ["create-extension", "poll-operation"]),
    ];
    // The last extension is not polled if the Node has joined by then.
    expect([all, all.slice(0, -1)]).toContainEqual(requests.map(({ operation }) => operation));
    const bootstrappings = await sandbox.azure.requests({ after, operation: "get-bootstrapping" });
    expect(bootstrappings).toHaveLength(extensions.length - 1);
    for (const { userAgent } of requests) expect(userAgent).toMatch(/^aks-karpenter-controller\/\d+\.\d+\.\d+ /);
  });
}

describe("in the mode aksscriptless", () => {
  const sandbox = useSandbox(QUICK);
  const launches = launchesOf(sandbox);
  itLaunches(sandbox, { extensions: ["computeAksLinuxBilling"], reference: "communityGalleryImageId" });

  it("builds the VM that the class and the claim describe", async () => {
    await sandbox.restart("controller", {
      env: { NODE_OSDISK_DISKENCRYPTIONSET_ID: ENCRYPTION_SET_ID, ADDITIONAL_TAGS: "Team=all,site=a" },
    });
    const security = { encryptionAtHost: true, trustedLaunch: { vtpm: true } };
    await launches.addClass("secure", { security, tags: { team: "web", "example.com/tier": "1" } });
    const requirements = [sizes("D4s_v5"), spot, zones(2), requirement(Label.ultraSsd, "true")];
    await launches.addNode("secure", { requirements }, "secure");

    const vm = await launches.vmOf("secure");
    expect(vm.zones).toEqual(["2"]);
    expect(Object.keys(vm.identity.userAssignedIdentities)).toEqual([sandbox.settings.NODE_IDENTITIES]);
    expect(vm.tags).toEqual({
      team: "web",
      site: "a",
      "example.com_tier": "1",
      "karpenter.azure.com_cluster": "sandbox",
      "compute.aks.billing": "linux",
      "aks-karpenter.io_owner": "aks-karpenter",
    });
    expect((await launches.nicOf("secure")).tags).toEqual(vm.tags);
    expect(vm.properties).toMatchObject({
      priority: "Spot",
      evictionPolicy: "Delete",
      billingProfile: { maxPrice: -1 },
      additionalCapabilities: { ultraSSDEnabled: true },
      securityProfile: {
        encryptionAtHost: true,
        securityType: "TrustedLaunch",
        uefiSettings: { vTpmEnabled: true, secureBootEnabled: false },
      },
      storageProfile: {
        osDisk: { deleteOption: "Delete", managedDisk: { diskEncryptionSet: { id: ENCRYPTION_SET_ID } } },
      },
    });
    await sandbox.restart("controller");
  });

  it.each([
    ["D4ds_v5", 128, "ResourceDisk"],
    ["D4ds_v6", 128, "NvmeDisk"],
    ["D2s_v3", 50, "CacheDisk"],
    // It would fit in 53 decimal GB, but Azure counts in GiB.
    ["D2s_v3", 51, undefined],
  ])("puts the disk of a regional %s with %i GiB on %s", async (size, osDiskSizeGB, placement) => {
    const name = `disk-${size}-${osDiskSizeGB}`.toLowerCase().replace("_", "");
    await launches.addClass(name, { osDiskSizeGB });
    await launches.addNode(name, { requirements: [sizes(size), onDemand, zones(0)] }, name);
    const { zones: vmZones = [], properties } = await launches.vmOf(name);
    expect(properties.storageProfile.osDisk.diffDiskSettings?.placement).toBe(placement);
    expect(vmZones).toEqual([]);
  });
});

describe("in the mode bootstrappingclient, with the shared galleries", () => {
  const controllerEnv = { ...QUICK.controllerEnv, PROVISION_MODE: "bootstrappingclient", USE_SIG: "true" };
  const sandbox = useSandbox({ ...QUICK, controllerEnv });
  const launches = launchesOf(sandbox);
  itLaunches(sandbox, { extensions: ["cse-agent-karpenter", "computeAksLinuxBilling"], reference: "id" });

  /** Kills the controller once Azure has accepted the claim's VM, and before the controller hears of it. */
  async function crashAfterCreating(name, className) {
    const hold = await sandbox.azure.hold({ operation: "create-vm", name: `aks-${name}`, when: "after" });
    await sandbox.kube.claims.create(nodeClaim(name, className));
    await hold.reached();
    await sandbox.stop("controller", { kill: true });
    await hold.release({ drop: true });
  }

  it("sends the join command after a restart", async () => {
    await crashAfterCreating("resumed", "default");
    await sandbox.restart("controller");
    await launches.reaches("resumed", "Initialized");
    expect(await launches.attemptsOf("resumed")).toHaveLength(1);
  });

  it("leaves alone a working node of the other mode whose claim was restored without its status", async () => {
    await sandbox.restart("controller", { env: { PROVISION_MODE: "aksscriptless" } });
    await launches.addNode("restored");
    await sandbox.stop("controller");
    await sandbox.kube.claims.patchStatus("restored", { status: null });
    await sandbox.restart("controller");
    await launches.reaches("restored", "Initialized");
    expect(await launches.attemptsOf("restored")).toHaveLength(1);
    expect((await sandbox.azure.extensions("aks-restored")).map(({ name }) => name)).toEqual([
      "computeAksLinuxBilling",
    ]);
  });

  it("starts over rather than join a VM with another spec's command", async () => {
    await launches.addClass("edited");
    await crashAfterCreating("outdated", "edited");
    await sandbox.kube.classes.patch("edited", { spec: { osDiskSizeGB: 64 } });
    await sandbox.restart("controller");
    await launches.reaches("outdated", "Initialized");
    const { annotations } = (await sandbox.kube.claims.get("outdated")).metadata;
    expect(JSON.parse(annotations[Annotation.classSpec]).osDiskSizeGB).toBe(64);
    expect((await launches.vmOf("outdated")).properties.storageProfile.osDisk.diskSizeGB).toBe(64);
  });
});

describe.each([
  { network: "overlay", addresses: 1, ownVnet: true },
  { network: "node-subnet-cilium", addresses: 30, ownVnet: false },
  { network: "node-subnet", addresses: 30, ownVnet: true },
  { network: "none", addresses: 1, ownVnet: false },
])("on the network $network", ({ network, addresses, ownVnet }) => {
  const sandbox = useSandbox({ ...QUICK, network, ownVnet, timings: { ...QUICK.timings, nicMs: 200 } });
  const launches = launchesOf(sandbox);

  it("joins a node, and gives its NIC the right addresses, pools and security group", async () => {
    const subnetId = sandbox.settings.VNET_SUBNET_ID.replace(/[^/]+$/, (usual) => (ownVnet ? "spare" : usual));
    await launches.addClass("default", { vnetSubnetID: subnetId });
    await launches.addNode("one");
    const { ipConfigurations, networkSecurityGroup } = (await launches.nicOf("one")).properties;
    expect(ipConfigurations.map(({ properties }) => properties.subnet.id)).toEqual(Array(addresses).fill(subnetId));
    const pools = ipConfigurations.flatMap(({ properties }) => properties.loadBalancerBackendAddressPools ?? []);
    expect(pools.map(({ id }) => id.split("/").at(-1))).toEqual(["aksOutboundBackendPool", "kubernetes"]);
    expect(networkSecurityGroup?.id.split("/").at(-1)).toBe(ownVnet ? "aks-agentpool-20250614-nsg" : undefined);
  });

  it("is sized and labelled by the plugin as its Node is, whatever the shell has", async () => {
    const { metadata, status } = await sandbox.kube.nodes.get("aks-one");
    const env = { AZURE_NODE_RESOURCE_GROUP: "other", NETWORK_PLUGIN_MODE: addresses === 30 ? "overlay" : "" };
    const { stdout } = await sandbox.plugin(["instance-types", "D2s_v5", "-o", "json"], { env, readOnly: true });
    const [{ capacity, labels }] = JSON.parse(stdout).items;
    const cluster = "kubernetes.azure.com/cluster";
    expect([capacity.pods, labels[cluster]]).toEqual([status.capacity.pods, metadata.labels[cluster]]);
  });
});

import { afterEach, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { Annotation, Label } from "../../shared/api/names.ts";
import { readBootstrapToken } from "../../shared/provider/bootstrap/token.ts";
import { namesOf, podOn } from "../support/fleet.ts";
import { launchesOf, onDemand, QUICK, sizes, spot, zones } from "../support/launching.ts";
import { nodeClaim, requirement } from "../support/objects.ts";
import { useSandbox } from "../support/sandbox.ts";

const sandbox = useSandbox(QUICK);
const launches = launchesOf(sandbox);
const { claim, reaches, attemptsOf, says, reports, partsOf, requests } = launches;
const failVm = (name, fault) => sandbox.azure.fail({ operation: "create-vm", name: `aks-${name}`, ...fault });
/** What is unavailable is remembered for an hour, but not over a restart. */
const forgetShortages = () => sandbox.restart("controller");

beforeAll(async () => {
  await launches.addClass();
  await sandbox.azure.setLimits({ throttling: false });
});
afterEach(() => sandbox.azure.clearFaults());

describe.each(["reply", "poll"])("an error that arrives by %s", (via) => {
  beforeAll(forgetShortages);

  // Each has a family to itself, since a shortage of one size is taken to hold for its family.
  const SHORTAGES = [
    ["FamilyQuota", "SubscriptionQuotaReached", [sizes("D2as_v5", "E4s_v5"), zones(1)], "D2as_v5 1", "E4s_v5 1"],
    ["ZeroFamilyQuota", "SubscriptionQuotaReached", [sizes("D2_v3", "E4s_v5"), zones(0, 1)], "D2_v3 1", "E4s_v5 1"],
    ["SkuNotAvailable", "SKUNotAvailable", [sizes("D2s_v3")], "D2s_v3 [123]", "D2s_v3 0"],
    ["ZonalAllocationFailed", "ZonalAllocationFailure", [sizes("D2s_v5")], "D2s_v5 ([123])", "D2s_v5 (?!\\1)[123]"],
    ["AllocationFailed", "AllocationFailure", [sizes("D2ds_v5")], "D2ds_v5 [123]", "D2ds_v5 0"],
    [
      "OverconstrainedZonalAllocationRequest",
      "OverconstrainedZonalAllocationFailure",
      [sizes("D2ds_v6")],
      "D2ds_v6 ([123])",
      "D2ds_v6 (?!\\1)[123]",
    ],
    [
      "OverconstrainedAllocationRequest",
      "OverconstrainedAllocationFailure",
      [sizes("F2s_v2")],
      "F2s_v2 [123]",
      "F2s_v2 0",
    ],
  ];

  it("moves the same claim on to the next offering", async () => {
    await Promise.all(
      SHORTAGES.map(async ([error, reason, requirements, first, second]) => {
        const name = `${via}-${error.toLowerCase()}`;
        await failVm(name, { error, via, times: 1 });
        await claim(name, onDemand, ...requirements);
        await reaches(name, "Initialized");
        expect((await attemptsOf(name)).join()).toMatch(new RegExp(`^${first} Regular,${second} Regular$`));
        await reports(name, `^${reason}: Standard_`);
      }),
    );
    const phase = via === "reply" ? "sync" : "async";
    const metrics = await sandbox.metrics("controller");
    expect(metrics).toMatch(
      new RegExp(
        `create_failure_total{image="/.*size="Standard_D2ds_v5".*phase="${phase}",error_code="AllocationFailed"} 1`,
      ),
    );
    expect(metrics).toMatch(/vm_create_start_total{.*size="Standard_D2ds_v5",zone="0",capacity_type="on-demand".*} 1/);
  });

  it("is reported and retried when it is not about capacity", async () => {
    const errors = [
      ...["InvalidParameter", "NotSupported", "AuthorizationFailed", "LinkedAuthorizationFailed"],
      ...["GalleryImageNotFound", "OSProvisioningTimedOut", "OperationPreempted", "InternalExecutionError"],
    ];
    await Promise.all(
      errors.map(async (error) => {
        const name = `${via}-${error.toLowerCase()}`;
        await failVm(name, { error, via, times: 1 });
        await claim(name, sizes("D2ps_v5"), zones(1), onDemand);
        await reaches(name, "Initialized");
        expect(await attemptsOf(name)).toEqual(["D2ps_v5 1 Regular", "D2ps_v5 1 Regular"]);
        await reports(name, `: ${error}: `);
      }),
    );
  });

  it("falls back from spot to on-demand only where the claim allows it, and leaves nothing behind", async () => {
    const [either, only] = [`${via}-either`, `${via}-only-spot`];
    await sandbox.azure.setTimings({ nicReservationMs: 0 });
    await failVm("*", { error: "OverconstrainedZonalAllocationRequest", via, priority: "Spot" });
    await claim(either, sizes("E2s_v5"), zones(1, 2));
    await claim(only, sizes("D4pds_v5"), zones(1, 2), spot);

    await reaches(either, "Initialized");
    expect((await attemptsOf(either)).map((attempt) => attempt.split(" ")[2])).toEqual(["Spot", "Spot", "Regular"]);
    expect(await launches.labelsOf(either)).toMatchObject({ [Label.capacityType]: "on-demand" });

    const message = expect.stringContaining("OverconstrainedZonalAllocationRequest");
    await says(only, { status: "False", reason: "InsufficientCapacity", message });
    await reports(only, /^InsufficientCapacityError/);
    expect((await attemptsOf(only)).sort()).toEqual(["D4pds_v5 1 Spot", "D4pds_v5 2 Spot"]);
    await expect.poll(() => partsOf(only)).toEqual(["claim"]);
    await sandbox.kube.claims.delete(only);
  });

  it("takes every size off spot when the spot quota is spent", async () => {
    await failVm(`${via}-spot`, { error: "SpotQuota", via, times: 1 });
    await launches.addNode(`${via}-spot`, { requirements: [sizes("D4ps_v5"), zones(1)] });
    await launches.addNode(`${via}-later`, { requirements: [sizes("E8s_v5"), zones(3)] });
    expect(await attemptsOf(`${via}-spot`)).toEqual(["D4ps_v5 1 Spot", "D4ps_v5 1 Regular"]);
    expect(await attemptsOf(`${via}-later`)).toEqual(["E8s_v5 3 Regular"]);
  });
});

describe("a refusal", () => {
  beforeAll(forgetShortages);

  it("for a family's quota rules out its larger sizes and not its smaller ones", async () => {
    // The controller has read the quota by now, so only Azure's refusal can tell it of the change.
    await launches.addNode("small", { requirements: [sizes("L8s_v3"), onDemand] });
    const used = (await sandbox.azure.vms()).filter(({ properties }) =>
      /D2as_v5/.test(properties.hardwareProfile.vmSize),
    );
    const limit = 2 * used.length + 16;
    await sandbox.azure.setQuota("standardDASv5Family", limit);
    const large = { requirements: [sizes("D32as_v5", "D64as_v5", "E32s_v5"), zones(1), onDemand] };
    await launches.addNode("large", large);
    await launches.addNode("large-too", large);
    await launches.addNode("medium", { requirements: [sizes("D16as_v5"), zones(1), onDemand] });

    expect(await attemptsOf("large")).toEqual(["D32as_v5 1 Regular", "E32s_v5 1 Regular"]);
    expect(await attemptsOf("large-too")).toEqual(["E32s_v5 1 Regular"]);
    await reports("large", `standardDASv5Family.*Current Limit: ${limit}, Current Usage: ${limit - 16}`);
    await sandbox.azure.setQuota("standardDASv5Family", 10_000);
  });

  it("by a policy is shown with its code, size and reason, and asked again ever more slowly", async () => {
    await failVm("denied", { error: "RequestDisallowedByPolicy" });
    await claim("denied", sizes("D2s_v5"));
    const told = /Standard_D2s_v5.*RequestDisallowedByPolicy.*not on the list of allowed sizes/;
    await says("denied", { status: "False", reason: "CreateInstanceFailed", message: expect.stringMatching(told) });
    await reports("denied", told);

    await expect.poll(async () => (await attemptsOf("denied")).length).toBeGreaterThanOrEqual(4);
    const [a, b, c, d] = (await requests("create-vm", "denied")).map(({ time }) => time);
    expect([b - a >= 100, c - b >= 200, d - c >= 400]).toEqual([true, true, true]);
    await sandbox.kube.claims.delete("denied");
  });

  it("for a shortage that rules nothing out is not met with a tight loop", async () => {
    await failVm("stubborn", { error: "SpotQuota", times: 3 });
    await launches.addNode("stubborn", { requirements: [sizes("D2s_v5"), zones(1), onDemand] });
    const [, b, c, d] = (await requests("create-vm", "stubborn")).map(({ time }) => time);
    expect([c - b >= 100, d - c >= 200]).toEqual([true, true]);
  });

  it("by a policy of one size leads to another", async () => {
    await failVm("picky", { error: "RequestDisallowedByPolicy", size: "Standard_D2s_v5" });
    await launches.addNode("picky", { requirements: [sizes("D2s_v5", "D4s_v5"), zones(1), onDemand] });
    expect(await attemptsOf("picky")).toEqual(["D2s_v5 1 Regular", "D4s_v5 1 Regular"]);
  });

  it("of the NIC reaches the claim, and no VM is asked for", async () => {
    await sandbox.azure.fail({ operation: "create-nic", name: "aks-crowded", error: "SubnetIsFull" });
    await claim("crowded");
    await says("crowded", { status: "False", message: expect.stringContaining("SubnetIsFull") });
    expect(await attemptsOf("crowded")).toEqual([]);
    await sandbox.azure.clearFaults();
    await reaches("crowded", "Initialized");
  });

  it("of a backend pool has the pools read again", async () => {
    const lists = async () => (await sandbox.azure.requests({ operation: "list-load-balancers" })).length;
    const before = await lists();
    await sandbox.azure.fail({
      operation: "create-nic",
      name: "aks-pooled",
      error: "InvalidResourceReference",
      times: 1,
    });
    await launches.addNode("pooled");
    expect(await lists()).toBe(before + 1);
    expect(await launches.eventsOf("pooled")).not.toContainEqual(expect.stringContaining("InvalidResourceReference"));
  });
});

describe("a VM that Azure reports as failed", () => {
  it("is kept if its Node has joined after all", async () => {
    await failVm("survivor", { error: "OSProvisioningTimedOut", boots: true });
    const hold = await sandbox.azure.hold({ operation: "poll-operation", name: "aks-survivor", when: "before" });
    await claim("survivor");
    await hold.reached();
    await expect.poll(() => partsOf("survivor")).toContain("node");
    await sandbox.kube.pods.in("default").create(podOn("aks-survivor", "early"));
    await hold.release();

    await reaches("survivor", "Initialized");
    expect(await requests("delete-vm", "survivor")).toEqual([]);
    await reports("survivor", "^FailedVMKept: .*OSProvisioningTimedOut");
  });

  it("takes with it a Node that joined too late to save it", async () => {
    await failVm("late", { error: "OSProvisioningTimedOut", times: 1 });
    const hold = await sandbox.azure.hold({ operation: "delete-vm", name: "aks-late", when: "before" });
    await claim("late");
    await hold.reached();
    const providerID = (await sandbox.kube.nodes.get("aks-survivor")).spec.providerID.replace("survivor", "late");
    const stale = await sandbox.kube.nodes.create({ metadata: { name: "aks-late" }, spec: { providerID } });
    await hold.release();

    await reaches("late", "Initialized");
    expect((await sandbox.kube.nodes.get("aks-late")).metadata.uid).not.toBe(stale.metadata.uid);
  });

  it("is replaced when its extension fails and no Node joins", async () => {
    await failVm("bare", { boots: false, times: 1 });
    const fault = { operation: "create-extension", name: "aks-bare", error: "VMExtensionProvisioningError", times: 1 };
    await sandbox.azure.fail(fault);
    await launches.addNode("bare");
    expect(await attemptsOf("bare")).toHaveLength(2);
    await reports("bare", "VMExtensionProvisioningError");
  });

  it("still gives its reason to a controller that has restarted", async () => {
    await failVm("restarted", { error: "ZonalAllocationFailed", times: 1 });
    const hold = await sandbox.azure.hold({ operation: "poll-operation", name: "aks-restarted", when: "before" });
    await claim("restarted", sizes("F4s_v2"), zones(0, 1), onDemand);
    await hold.reached();
    await sandbox.restart("controller", { kill: true });
    await hold.release({ drop: true });
    await reaches("restarted", "Initialized");
    expect(await attemptsOf("restarted")).toEqual(["F4s_v2 1 Regular", "F4s_v2 0 Regular"]);
  });
});

describe("an unreliable Azure", () => {
  it.each([
    ["create-nic", { noAnswer: true }],
    ["create-nic", { error: "RetryableErrorDueToAnotherOperation" }],
    ["create-vm", { noAnswer: true }],
    ["create-extension", { noAnswer: true }],
    ["create-extension", { error: "ServiceUnavailable" }],
    ["poll-operation", { error: "InternalServerError", times: 3 }],
    ["poll-operation", { error: "ResourceNotFound" }],
  ])("costs no second VM when %s meets %o", async (operation, fault) => {
    const name = `${operation}-${fault.error ?? "silence"}`.toLowerCase();
    await sandbox.azure.fail({ operation, name: `aks-${name}`, times: 1, ...fault });
    await launches.addNode(name);
    expect(await sandbox.azure.faults()).toEqual([]);
    expect(await attemptsOf(name)).toHaveLength(1);
    expect(await sandbox.azure.extensions(`aks-${name}`)).toHaveLength(1);
  });

  it("pauses the VMs of all claims after one 429 of Compute, and takes it for no shortage", async () => {
    const names = Array.from({ length: 20 }, (_, index) => `crowd-${index}`);
    await failVm("crowd-*", { error: "Throttled", retryAfterSeconds: 3, times: 1 });
    await claim(names[0], sizes("D2s_v5"), zones(1), onDemand);
    await expect.poll(() => sandbox.logs("controller")).toContain("Azure is throttling");
    await Promise.all(names.slice(1).map((name) => claim(name, sizes("D2s_v5"), zones(1), onDemand)));
    for (const name of names) await reaches(name, "Launched");

    const [throttled] = await requests("create-vm", names[0]);
    const later = await sandbox.azure.requests({ after: throttled.id });
    const created = later.filter(({ operation }) => operation === "create-vm");
    expect(Math.min(...created.map(({ time }) => time)) - throttled.time).toBeGreaterThanOrEqual(3000);
    expect(namesOf(created)).toEqual(names.map((name) => `aks-${name}`).sort());
  });

  it("keeps the stamp of the first request when that arrives after a second was planned", async () => {
    await launches.addClass("moving");
    const first = await sandbox.azure.hold({ operation: "create-vm", name: "aks-overtaken", when: "before" });
    await sandbox.kube.claims.create(nodeClaim("overtaken", "moving"));
    await first.reached();
    await sandbox.stop("controller", { kill: true });
    await sandbox.kube.classes.patch("moving", { spec: { osDiskSizeGB: 64 } });
    const second = await sandbox.azure.hold({ operation: "create-vm", name: "aks-overtaken", when: "before" });
    await sandbox.restart("controller");
    await second.reached();
    await first.release();
    await expect.poll(() => partsOf("overtaken")).toContain("vm");
    await second.release();

    await reaches("overtaken", "Launched");
    const { annotations } = (await sandbox.kube.claims.get("overtaken")).metadata;
    expect((await launches.vmOf("overtaken")).properties.storageProfile.osDisk.diskSizeGB).toBe(128);
    expect(JSON.parse(annotations[Annotation.classSpec]).osDiskSizeGB).toBe(128);
  });
});

describe("before anything is asked of Azure", () => {
  const manyTags = Object.fromEntries(Array.from({ length: 48 }, (_, index) => [`tag${index}`, ""]));
  beforeAll(() => launches.addClass("tagged", { tags: manyTags }));

  it.each([
    ["dotted.name", "default", [], "InvalidName"],
    ["no-class", "missing", [], "NodeClassNotFound"],
    ["many-tags", "tagged", [], "InvalidTags"],
    ["impossible", "default", [requirement(Label.arch, "riscv64")], "InsufficientCapacity"],
  ])("the claim %s says why it cannot be launched", async (name, className, requirements, reason) => {
    await sandbox.kube.claims.create(nodeClaim(name, className, { requirements }));
    await says(name, { status: "False", reason });
    expect(await requests("create-nic", name)).toEqual([]);
  });

  it("a claim waits for its class to appear", async () => {
    await launches.addClass("missing");
    await reaches("no-class", "Initialized");
  });

  it("a stranger's VM of the same name is neither adopted nor deleted", async () => {
    await sandbox.azure.plant({ kind: "vm", name: "aks-stranger" });
    await claim("stranger");
    await says("stranger", { status: "False", reason: "NameTaken" });
    await sandbox.kube.claims.delete("stranger");
    await expect.poll(() => partsOf("stranger")).toEqual(["vm", "nic"]);
  });

  it("a VM that another Karpenter began for this cluster is adopted as it is", async () => {
    await sandbox.azure.plant({ kind: "vm", name: "aks-begun", tags: { "karpenter.azure.com_cluster": "sandbox" } });
    await claim("begun");
    await reaches("begun", "Launched");
    const { metadata, status } = await sandbox.kube.claims.get("begun");
    expect(metadata.labels).toMatchObject({ [Label.instanceType]: "Standard_D2s_v3", [Label.zone]: "0" });
    expect(status).toMatchObject({ imageID: expect.stringContaining("/elsewhere/"), capacity: { cpu: "2" } });
    expect(await attemptsOf("begun")).toEqual([]);
  });

  it("a fixed bootstrap token is used where the Secrets may not be listed", async () => {
    const { kube } = sandbox;
    const roles = kube
      .resource({ apiVersion: "rbac.authorization.k8s.io/v1", kind: "Role", plural: "roles" })
      .in("kube-system");
    const { metadata, rules } = (await roles.list()).find((role) =>
      role.metadata.name.startsWith("aks-karpenter-controller"),
    );
    const token = await readBootstrapToken(kube, Date.now());
    await roles.patch(metadata.name, { rules: rules.filter(({ resources }) => !resources.includes("secrets")) });
    onTestFinished(() => roles.patch(metadata.name, { rules }));
    await sandbox.restart("controller");
    await claim("fixed");
    await says("fixed", { reason: "NoBootstrapToken", message: expect.stringContaining("forbidden") });

    await sandbox.restart("controller", { env: { KUBELET_BOOTSTRAP_TOKEN: token } });
    await reaches("fixed", "Initialized");
  });

  it("the bootstrap token is read afresh, and without one nothing is created", async () => {
    const secrets = sandbox.kube.secrets.in("kube-system");
    const [old] = await secrets.list({ fieldSelector: "type=bootstrap.kubernetes.io/token" });
    const encoded = (fields) => Object.fromEntries(Object.entries(fields).map(([key, text]) => [key, btoa(text)]));
    const data = { ...old.data, ...encoded({ "token-id": "newone", "token-secret": "0123456789secret" }) };
    await secrets.create({ metadata: { name: "bootstrap-token-newone" }, type: old.type, data });
    await secrets.delete(old.metadata.name);
    await launches.addNode("rotated");
    expect((await sandbox.azure.customData("aks-rotated")).customData).toContain("newone.0123456789secret");

    await secrets.patch("bootstrap-token-newone", { data: encoded({ expiration: "2020-01-01T00:00:00Z" }) });
    await claim("tokenless");
    await says("tokenless", {
      status: "False",
      reason: "NoBootstrapToken",
      message: expect.stringContaining("expired"),
    });
    expect(await partsOf("tokenless")).toEqual(["claim"]);

    const visible = [sandbox.logs("controller"), await sandbox.kube.events.list(), await sandbox.kube.claims.list()];
    for (const secret of ["0123456789secret", atob(old.data["token-secret"])]) {
      expect(JSON.stringify(visible)).not.toContain(secret);
    }
  });
});

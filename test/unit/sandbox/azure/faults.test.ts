import { afterEach, describe, expect, it } from "vitest";
import { ERROR_NAMES } from "../../../../sandbox/azure/vocabulary.ts";
import { useAzure } from "../../../support/azure.ts";
import { SECRET_SHAPES } from "../../../support/secrets.ts";
import { AT_ONCE, collect, groupOf, launch, nicId, putNic, putVm, UBUNTU } from "./requests.ts";

const azure = useAzure({ timings: AT_ONCE });
afterEach(() => azure.control.clearFaults());

const failVm = (fault) => azure.control.fail({ operation: "create-vm", ...fault });
const exists = async (kind, name) => (await azure.control[kind]()).some((found) => found.name === name);

describe("an injected error", () => {
  it.each(ERROR_NAMES)("%s arrives in the first reply, or in a poll that leaves a failed VM", async (error) => {
    const busy = /AnotherOperation$|NotProvisioned$/.test(error) ? "RetryableError" : undefined;
    const code = busy ?? (/Quota$|^Throttled$/.test(error) ? "OperationNotAllowed" : error);
    await failVm({ error, via: "reply", times: 1 });
    await expect(launch(azure, { name: error })).rejects.toMatchObject({
      code,
      message: expect.not.stringMatching(/undefined/),
    });
    expect(await exists("vms", error)).toBe(false);

    await failVm({ error, via: "poll", times: 1 });
    await expect(putVm(azure, error).pollUntilDone()).rejects.toThrow(
      error === "OperationPreempted" ? "canceled" : code,
    );
    const vm = await azure.compute.virtualMachines.get(groupOf(azure), error, { expand: "instanceView" });
    expect(vm.provisioningState).toBe("Failed");
    expect(vm.instanceView.statuses.map((status) => status.code)).toEqual([`ProvisioningState/failed/${code}`]);
    expect(azure.booted.has(error)).toBe(false);
  });

  it.each([
    ["FamilyQuota", /approved standardDSv3Family Cores quota.*Current Limit: 100/],
    ["ZeroFamilyQuota", /Family Cores quota.*Current Limit: 0,/],
    ["SpotQuota", /LowPriorityCores/],
    ["RegionalQuota", /exceeding approved Total Regional Cores quota/],
  ])("%s is told apart by its message", async (error, message) => {
    await failVm({ error });
    await expect(launch(azure)).rejects.toThrow(message);
  });

  it("strikes only the VMs that match, as often as asked", async () => {
    const match = { size: "standard_d4s_v3", zone: "1", priority: "Spot", name: "web-*" };
    await failVm({ ...match, error: "SkuNotAvailable", times: 2 });
    const outcome = (name, changes) =>
      launch(azure, { name, zones: ["1"], priority: "Spot", ...changes }).then(
        () => "made",
        (error) => error.code,
      );
    expect([
      await outcome("web-a", { size: "Standard_D2s_v3" }),
      await outcome("web-b", { zones: [] }),
      await outcome("web-c", { priority: "Regular" }),
      await outcome("db-web-d"),
      await outcome("web-e"),
      await outcome("web-e"),
      await outcome("web-e"),
    ]).toEqual(["made", "made", "made", "made", "SkuNotAvailable", "SkuNotAvailable", "made"]);
    expect(await azure.control.faults()).toEqual([]);
  });

  it.each([
    [30, "30"],
    [0, undefined],
  ])("throttles with a Retry-After of %s", async (retryAfterSeconds, header) => {
    await azure.control.fail({ operation: "create-nic", error: "Throttled", retryAfterSeconds });
    const { status, headers } = await putNic(azure, "throttled");
    expect([status, headers["retry-after"]]).toEqual([429, header]);
  });

  it("can spare a list's first page", async () => {
    await azure.control.fail({ operation: "list-image-versions", laterPage: true, error: "ServiceUnavailable" });
    const list = () => azure.compute.communityGalleryImageVersions.list(azure.location, UBUNTU, "2404containerd");
    expect((await list().byPage().next()).value).toHaveLength(2);
    await expect(collect(list())).rejects.toMatchObject({ statusCode: 503 });
  });

  it("leaves a VM in place when its deletion fails", async () => {
    const { name } = await launch(azure);
    await azure.control.fail({ operation: "delete-vm", error: "InternalExecutionError" });
    const deletion = azure.compute.virtualMachines.delete(groupOf(azure), name, { updateIntervalInMs: 10 });
    await expect(deletion.pollUntilDone()).rejects.toThrow(/InternalExecutionError/);
    expect(await exists("vms", name)).toBe(true);
  });

  it.each([
    [{ operation: "create-vm" }, /would do nothing/],
    [{ operation: "get-vm", error: "Throttled", via: "poll" }, /get-vm is not polled/],
    [{ operation: "list-vms", error: "Throttled", zone: "1" }, /not about one VM/],
    [{ operation: "create-vm", error: "SpotQuota", boots: true }, /refused VM cannot boot/],
    [{ operation: "create-vm", error: "SpotQuota", count: 1 }, /count/],
  ])("is refused when it is %j", async (fault, message) => {
    await expect(azure.control.fail(fault)).rejects.toThrow(message);
  });
});

describe("a misleading answer", () => {
  it("reports a VM as failed that boots, and one as fine that does not", async () => {
    await failVm({ name: "zombie", error: "OSProvisioningTimedOut", boots: true });
    await failVm({ name: "dud", boots: false });
    await expect(launch(azure, { name: "zombie" })).rejects.toThrow(/OSProvisioningTimedOut/);
    expect((await launch(azure, { name: "dud" })).provisioningState).toBe("Succeeded");
    expect([azure.booted.has("zombie"), azure.booted.has("dud")]).toEqual([true, false]);
  });

  it("never comes, though the VM is made", async () => {
    await failVm({ noAnswer: true });
    await expect(launch(azure, { name: "unanswered" })).rejects.toMatchObject({ code: "ECONNRESET" });
    expect(await exists("vms", "unanswered")).toBe(true);
  });
});

describe("a hold", () => {
  it.each([
    ["before", false, false, true],
    ["before", true, false, false],
    ["after", false, true, true],
    ["after", true, true, true],
  ])("stops a request %s it acts (dropped: %s)", async (when, drop, whileHeld, afterwards) => {
    const name = `held-${when}-${drop}`;
    const hold = await azure.control.hold({ operation: "create-nic", name, when });
    const answer = putNic(azure, name).then(
      ({ status }) => status,
      ({ code }) => code,
    );
    expect(await hold.reached()).toMatchObject({ method: "PUT", path: nicId(azure, name) });
    expect(await exists("nics", name)).toBe(whileHeld);
    await hold.release({ drop });
    expect(await answer).toBe(drop ? "ECONNRESET" : 201);
    expect(await exists("nics", name)).toBe(afterwards);
  });
});

describe("the request log", () => {
  it("has each call with its outcome, and no secret", async () => {
    await launch(azure, { name: "logged", zones: ["3"] });
    const [put] = await azure.control.requests({ operation: "create-vm", name: "logged" });
    expect(put).toMatchObject({
      method: "PUT",
      status: 201,
      zone: "3",
      userAgent: expect.stringContaining("arm-compute"),
    });
    expect(put.body.properties.osProfile.computerName).toBe("logged");
    expect((await azure.control.requests({ after: put.id })).at(0).operation).toBe("poll-operation");
    const logged = JSON.stringify(await azure.control.requests());
    expect(logged).toContain("get-token");
    expect(logged).not.toMatch(SECRET_SHAPES);
    expect(logged).not.toContain("customData");
  });
});

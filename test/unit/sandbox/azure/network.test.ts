import { describe, expect, it } from "vitest";
import { useAzure } from "../../../support/azure.ts";
import { fakeClock } from "../../../support/fake-clock.ts";
import { AT_ONCE, idOf, launch, nicId, putNic, vmId } from "./requests.ts";

const codeOf = async (reply) => (await reply).body?.error?.code;

describe("a NIC", () => {
  const azure = useAzure({ timings: AT_ONCE, ownVnet: true });
  const pool = (name) => idOf(azure, `Network/loadBalancers/kubernetes/backendAddressPools/${name}`);

  it("is ready in the first reply, and keeps its address when it is put again", async () => {
    const pools = [pool("aksOutboundBackendPool"), pool("KUBERNETES")];
    const [first, again] = [await putNic(azure, "plain", { pools }), await putNic(azure, "PLAIN")];
    const address = ({ body }) => body.properties.ipConfigurations[0].properties.privateIPAddress;
    expect([first.status, first.body.properties.provisioningState, again.status]).toEqual([201, "Succeeded", 200]);
    expect([address(first), address(again)]).toEqual(["10.224.0.4", "10.224.0.4"]);
  });

  it.each([
    ["gone", "InvalidResourceReference"],
    ["kubernetes-ipv6", "BackendAddressPoolIpVersionMismatch"],
    ["by-address", "NicCannotJoinIpBasedBackendAddressPool"],
  ])("cannot join the pool %s", async (name, code) => {
    expect(await codeOf(putNic(azure, "refused", { pools: [pool(name)] }))).toBe(code);
  });

  it("needs its subnet and security group to exist", async () => {
    const networkSecurityGroup = { id: idOf(azure, "Network/networkSecurityGroups/gone") };
    expect(await codeOf(putNic(azure, "refused", { networkSecurityGroup }))).toBe("InvalidResourceReference");
    const subnet = `${azure.settings.VNET_SUBNET_ID}-gone`;
    expect(await codeOf(putNic(azure, "refused", { subnet }))).toBe("InvalidResourceReference");
  });

  it("gets no more addresses than its subnet has, until others are freed", async () => {
    const subnet = azure.settings.VNET_SUBNET_ID.replace(/nodes$/, "spare");
    expect((await putNic(azure, "greedy", { subnet, addresses: 251 })).status).toBe(201);
    expect(await codeOf(putNic(azure, "late", { subnet }))).toBe("SubnetIsFull");
    await azure.rest("DELETE", nicId(azure, "greedy"));
    expect((await putNic(azure, "late", { subnet })).status).toBe(201);
  });

  it("takes only tags in a PATCH, and replaces them all", async () => {
    const { id } = await azure.control.plant({ kind: "nic", name: "tagged", tags: { old: "1" } });
    expect((await azure.rest("PATCH", id, { body: { tags: { new: "2" } } })).body.tags).toEqual({ new: "2" });
    expect((await azure.rest("PATCH", id, { body: { properties: {} } })).status).toBe(400);
  });

  it("lies in a VNet with a GUID and subnets", async () => {
    const { properties } = (await azure.rest("GET", azure.settings.VNET_SUBNET_ID.replace(/\/subnets.*/, ""))).body;
    expect(properties.resourceGuid).toMatch(/^[0-9a-f-]{36}$/);
    expect(properties.subnets.map(({ name }) => name)).toEqual(["nodes", "spare"]);
  });
});

describe("as time passes", () => {
  const clock = fakeClock();
  const azure = useAzure({ clock, timings: { nicReservationMs: 180_000 } });

  it("a refused VM's NIC stays reserved for 180 seconds", async () => {
    await expect(launch(azure, { name: "reserved", size: "Standard_M64s" })).rejects.toThrow();
    await clock.advance(179_999);
    expect(await codeOf(azure.rest("DELETE", nicId(azure, "reserved")))).toBe("NicReservedForAnotherVm");
    await clock.advance(1);
    expect((await azure.rest("DELETE", nicId(azure, "reserved"))).status).toBe(200);
  });

  it("a slow NIC must be polled", async () => {
    await azure.control.setTimings({ nicMs: 3000 });
    const { body, headers } = await putNic(azure, "slow");
    const poll = async () => (await azure.rest("GET", headers["azure-asyncoperation"])).body;
    expect([body.properties.provisioningState, await poll()]).toEqual(["Updating", { status: "InProgress" }]);
    await clock.advance(3000);
    expect(await poll()).toEqual({ status: "Succeeded" });
    await azure.control.setTimings({ nicMs: 0 });
  });

  it("a late answer follows the action", async () => {
    await azure.control.fail({ operation: "create-nic", delayMs: 60_000, times: 1 });
    const answer = putNic(azure, "late");
    await expect.poll(async () => (await azure.control.nics()).map(({ name }) => name)).toContain("late");
    await clock.advance(59_999);
    expect((await azure.control.requests({ name: "late" }))[0].status).toBeUndefined();
    await clock.advance(1);
    expect((await answer).status).toBe(201);
  });

  /** How many calls are answered before the first 429, and that reply. */
  async function untilThrottled(send) {
    await azure.control.setLimits({ throttling: true });
    for (let passed = 0; passed < 1000; passed++) {
      const { status, headers, body } = await send(passed);
      if (status === 429) return { passed, retryAfter: headers["retry-after"], code: body.error.code };
    }
    return undefined;
  }

  it("one VM's bucket of reads drains, and refills by 12 a minute", async () => {
    const get = (name) => azure.rest("GET", vmId(azure, name));
    expect(await untilThrottled(() => get("busy"))).toEqual({
      passed: 36,
      retryAfter: "5",
      code: "OperationNotAllowed",
    });
    expect((await get("quiet")).status).toBe(404);
    await clock.advance(5000);
    expect([(await get("busy")).status, (await get("busy")).status]).toEqual([404, 429]);
  });

  it.each([
    ["GET", 250],
    ["PUT", 200],
    ["DELETE", 200],
  ])("ARM lets through a burst of %s up to %d", async (method, passed) => {
    const send = (n) => azure.rest(method, nicId(azure, `absent-${n}`));
    expect(await untilThrottled(send)).toEqual({ passed, retryAfter: "1", code: "SubscriptionRequestsThrottled" });
    await azure.control.setLimits({ throttling: false });
    expect((await send(0)).status).not.toBe(429);
  });
});

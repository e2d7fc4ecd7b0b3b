import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { isManagedSubnet, parseProviderID, parseSubnetId, vmProviderID } from "../../../../shared/azure/ids.ts";

const VNET = "/subscriptions/s/resourceGroups/MC_g/providers/Microsoft.Network/virtualNetworks/aks-vnet-12345678";
const SUBNET = `${VNET}/subnets/aks-subnet`;

describe("parseSubnetId", () => {
  it("reads the names, whatever the case of the fixed words", () => {
    const expected = { subscriptionId: "s", resourceGroup: "MC_g", vnet: "aks-vnet-12345678", subnet: "aks-subnet" };
    expect(parseSubnetId(SUBNET)).toEqual({ ...expected, vnetId: VNET });
    expect(
      parseSubnetId(SUBNET.replace("resourceGroups", "RESOURCEGROUPS").replace("Network/", "network/")),
    ).toMatchObject(expected);
  });

  it.each([
    ["a VNet", VNET],
    ["a trailing slash", `${SUBNET}/`],
    ["another provider", SUBNET.replace("Microsoft.Network", "Microsoft.Compute")],
    ["a step upwards", `${VNET}/subnets/..`],
    ["a query", `${SUBNET}?x=1`],
    ["an endless name", SUBNET + "a".repeat(1_000_000)],
  ])("refuses %s", (_, id) => expect(parseSubnetId(id)).toBeUndefined());

  it("accepts only what stays the same path inside a URL", () => {
    const mangled = fc
      .tuple(fc.nat(SUBNET.length), fc.nat(3), fc.string({ unit: "binary-ascii", maxLength: 3 }))
      .map(([at, cut, text]) => SUBNET.slice(0, at) + text + SUBNET.slice(at + cut));
    const isSafe = (id) => !parseSubnetId(id) || new URL(`https://azure.example${id}`).pathname === id;
    expect(fc.check(fc.property(mangled, isSafe), { seed: 1, numRuns: 3000 }).counterexample).toBeNull();
  });
});

it.each([
  [SUBNET, "mc_G", true],
  [SUBNET, "other", false],
  [`${VNET}/subnets/pods`, "MC_g", false],
  [SUBNET.replace("12345678", "mine"), "MC_g", false],
])("%s, for the node group %s, is AKS's own: %s", (id, group, expected) => {
  expect(isManagedSubnet(parseSubnetId(id), group)).toBe(expected);
});

describe("a provider ID", () => {
  it("is spelt as AKS spells it on the Node", () => {
    expect(vmProviderID("ABC", "MC_Group", "aks-a")).toBe(
      "azure:///subscriptions/abc/resourceGroups/mc_group/providers/Microsoft.Compute/virtualMachines/aks-a",
    );
  });

  it("gives its subscription and group back, or nothing", () => {
    const property = fc.property(fc.string(), fc.string(), (subscription, group) => {
      const parsed = parseProviderID(vmProviderID(subscription, group, "aks-a"));
      return (
        !parsed ||
        (parsed.subscriptionId === subscription.toLowerCase() && parsed.resourceGroup === group.toLowerCase())
      );
    });
    expect(fc.check(property, { seed: 2, numRuns: 1000 }).counterexample).toBeNull();
    expect(parseProviderID(vmProviderID("s", "g", "aks-a"))).toEqual({ subscriptionId: "s", resourceGroup: "g" });
    expect(parseProviderID("aws:///us-east-1a/i-1")).toBeUndefined();
  });
});

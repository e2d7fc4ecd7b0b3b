import { describe, expect, it } from "vitest";
import { checkedPlan, listed, tally } from "../../../support/scheduling/checked-plan.ts";
import {
  boundTo,
  DISK_ZONE,
  DISKS,
  disk,
  mounting,
  node,
  pod,
  stateOf,
  volumeClaim,
  withClaims,
  ZONE,
  ZONES,
} from "../../../support/scheduling/objects.ts";

const names = (count) => Array.from({ length: count }, (_, at) => `data-${at}`);
const mounters = (count) => names(count).map((name) => pod(name, { cpu: "10m", memory: "10Mi", ...mounting(name) }));

describe("a volume", () => {
  const limitedTo = (zone) => [
    { ...DISKS, allowedTopologies: [{ matchLabelExpressions: [{ key: DISK_ZONE, values: [zone] }] }] },
  ];
  it.each([
    ["in a zone needs a node there", disk("data", ZONES[1]), [ZONES[1]]],
    ["in no zone needs a regional one", disk("data", ""), ["0"]],
    ["that is yet to be made can be anywhere", { volumeClaims: [volumeClaim("data")] }, ZONES],
    [
      "or wherever its class allows",
      { volumeClaims: [volumeClaim("data")], storageClasses: limitedTo(ZONES[2]) },
      [ZONES[2]],
    ],
  ])("%s", (_, lists, zones) => {
    expect(listed(checkedPlan(stateOf(lists), [pod("db", mounting("data"))]).claims[0], ZONE)).toEqual(zones);
  });

  it("counts against a new size's data disks", () => {
    const { claims, unschedulable } = checkedPlan(
      stateOf({ volumeClaims: names(30).map((name) => volumeClaim(name)) }),
      mounters(30),
    );
    expect(unschedulable).toEqual([]);
    for (const { pods, instanceType } of claims)
      expect(pods.length).toBeLessThanOrEqual(instanceType.size.maxDataDisks);
  });

  it("counts against an existing node's CSINode", () => {
    const [first, ...pending] = mounters(5);
    const csiNodes = [
      { metadata: { name: "a" }, spec: { drivers: [{ name: DISKS.provisioner, allocatable: { count: 3 } }] } },
    ];
    const state = stateOf({
      nodes: [node("a")],
      csiNodes,
      pods: boundTo("a", [first]),
      volumeClaims: names(5).map((name) => volumeClaim(name)),
    });
    expect(tally(checkedPlan(state, pending))).toEqual({ a: 2, new: 2 });
  });

  it("that is being made for a node keeps its pod's room there from pods that the node was bought for", () => {
    const nominated = pod("large", { cpu: "1900m" });
    const { claim } = checkedPlan(stateOf(), [nominated]).claims[0];
    const selected = volumeClaim("data");
    selected.metadata.annotations = { "volume.kubernetes.io/selected-node": "a" };
    const status = { providerID: "a", conditions: [{ type: "Initialized", status: "True" }] };
    const claims = withClaims(stateOf(), { claims: [{ claim: { ...claim, status } }] }).claims;
    const state = stateOf({ claims, nodes: [node("a", { cpu: "1900m", providerID: "a" })], volumeClaims: [selected] });
    const db = pod("db", mounting("data"));
    expect(checkedPlan(state, [nominated, db]).placements.get(db).name).toBe("a");
  });

  const exclusive = { volumeClaims: [volumeClaim("data", { accessModes: ["ReadWriteOncePod"] })] };
  it.each([
    [{}, "does not exist"],
    [{ volumeClaims: undefined }, "could not be read"],
    [{ volumeClaims: [volumeClaim("data", { volumeName: "gone" })] }, "names the volume gone, which does not exist"],
    [{ volumeClaims: [volumeClaim("data", { storageClassName: "" })] }, "is not bound, and has no storage class"],
    [
      { volumeClaims: [volumeClaim("data", { storageClassName: "x" })] },
      "is not bound, and its storage class x does not exist",
    ],
    [
      { volumeClaims: [volumeClaim("data")], storageClasses: [{ ...DISKS, volumeBindingMode: "Immediate" }] },
      "is not bound yet, and its storage class disks does not wait for a node",
    ],
    [
      {
        volumeClaims: [volumeClaim("data")],
        storageClasses: [{ ...DISKS, provisioner: "kubernetes.io/no-provisioner" }],
      },
      "needs a free static volume, and choosing one is not modelled",
    ],
    [
      { ...exclusive, nodes: [node("a")], pods: boundTo("a", [pod("first", mounting("data"))]) },
      "is ReadWriteOncePod, and default/first has it",
    ],
  ])("buys nothing when its claim %#", (lists, clause) => {
    const { claims, unschedulable } = checkedPlan(stateOf(lists), [pod("db", mounting("data"))]);
    expect([claims, unschedulable[0].message]).toEqual([[], `PersistentVolumeClaim default/data ${clause}`]);
  });
});

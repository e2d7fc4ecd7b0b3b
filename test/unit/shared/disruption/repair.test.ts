import { describe, expect, it } from "vitest";
import { forcedRemovals } from "../../../../shared/disruption/repair.ts";
import { DEFAULT_SETTINGS } from "../../../../shared/disruption/settings.ts";
import { MINUTE } from "../../../../shared/util/clock.ts";
import { ago, cluster, member, members, NOW } from "../../../support/cluster.ts";

const UNHEALTHY = {
  nodeConditions: [{ type: "kubernetes.azure.com/NodeHealthy", status: "False", lastTransitionTime: ago(0) }],
};
const notice = (message) => ({
  nodeConditions: [{ type: "PreemptionScheduled", status: "True", message, lastTransitionTime: ago(0) }],
});
const NOTICE = notice(`Preempt Scheduled: ${new Date(NOW + 20_000).toUTCString()}. EventId: 1`);
/** A pool of `size`, whose first members have the traits. */
const poolWith = (size, ...traits) => members(size).map(({ name }, at) => member(name, traits[at]));
const removalsOf = (list, settings = {}) => forcedRemovals(cluster(list), { ...DEFAULT_SETTINGS, ...settings }, NOW);

describe("repair", () => {
  const DEAD = { notReady: 11 };
  it.each([
    ["leaves healthy nodes", poolWith(3), []],
    ["tolerates NotReady for ten minutes", poolWith(3, { notReady: 4 }), ["a: Unhealthy in 6"]],
    ["takes one of three", poolWith(3, DEAD), ["a: Unhealthy"]],
    ["takes an unhealthy node at once", poolWith(3, UNHEALTHY), ["a: Unhealthy"]],
    ["leaves a node that is starting", poolWith(3, { reached: "Registered", age: 29, notReady: 29 }), []],
    ["takes one that never initialized", poolWith(3, { reached: "Registered", age: 31 }), ["a: NeverInitialized"]],
    ["leaves one without a Node to the registration timeout", poolWith(3, { reached: "Launched" }), []],
    ["takes two of ten", poolWith(10, DEAD, DEAD), ["a: Unhealthy", "b: Unhealthy"]],
    [
      "stops at three of ten, however briefly ill",
      poolWith(10, DEAD, DEAD, { notReady: 0 }),
      Array(3).fill("repair has stopped, as 3 of its pool's 10 nodes are ill"),
    ],
    [
      "counts a node that it is still draining",
      poolWith(5, DEAD, { ...DEAD, deleted: 1 }),
      Array(2).fill("repair has stopped, as 2 of its pool's 5 nodes are ill"),
    ],
    [
      "stops when no Node of the cluster is Ready",
      poolWith(1, DEAD),
      ["repair has stopped, as 1 of the cluster's 1 Nodes are not Ready"],
    ],
    [
      "takes every node with a spot notice",
      poolWith(2, NOTICE, NOTICE),
      ["a: SpotInterruption", "b: SpotInterruption"],
    ],
  ])("%s", (_, list, want) => {
    const told = removalsOf(list).map(
      ({ claim, removal, dueAt, blockers }) =>
        blockers[0]?.message ??
        `${claim.metadata.name}: ${removal.cause}${dueAt > NOW ? ` in ${(dueAt - NOW) / MINUTE}` : ""}`,
    );
    expect(told).toEqual(want);
  });

  it("can be turned off, which a spot notice cannot", () => {
    const found = removalsOf(poolWith(5, DEAD, NOTICE), { repairsNodes: false });
    expect(found.map(({ blockers }) => blockers[0]?.message)).toEqual([
      undefined,
      "repair has stopped, as it is turned off",
    ]);
  });

  it.each([
    ["an ill node", DEAD, 120],
    ["a notice with a time", NOTICE, 20],
    ["a notice without one", notice("rebalance"), 30],
  ])("bounds the drain of %s", (_, traits, seconds) =>
    expect(removalsOf(poolWith(3, traits))[0].removal.deadline).toBe(ago(-seconds / 60)),
  );
});

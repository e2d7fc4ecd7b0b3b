import { describe, expect, it } from "vitest";
import { Label } from "../../../../shared/api/names.ts";
import { DEFAULT_POLICY } from "../../../../shared/model/policy.ts";
import { forBusyPools } from "../../../../shared/planner/provisioning/busy-pools.ts";
import { planPurchases } from "../../../../shared/planner/provisioning/purchases.ts";
import { withNominations } from "../../../../shared/scheduling/nominations.ts";
import { DAY, HOUR, MINUTE, timestamp } from "../../../../shared/util/clock.ts";
import { D_SERIES, MemoryCluster, NOW, ON_DEMAND } from "../../../support/memory-cluster.ts";

/** Nodes of 16 cores called n0, n1 and so on, with pods of one core. One pod came to n0 in each of the last `minutes`. */
function poolOf({ nodes = 4, podsOnEach, minutes = 4, ageMs = DAY, spec }) {
  const cluster = new MemoryCluster(spec);
  for (let at = 0; at < nodes; at++) {
    cluster.addNode(`n${at}`, "D16s_v5", [["web", podsOnEach, 1, { memory: "3584Mi" }]], { bornAt: NOW - ageMs });
  }
  for (let ago = 0; ago < minutes; ago++) {
    cluster.addPods("n0", "tick", 1, 0.01, { metadata: { creationTimestamp: timestamp(NOW - ago * MINUTE) } });
  }
  return cluster;
}

describe("the saving that 12 evictions need", () => {
  // At $1 an eviction no move pays, so the figure is always in the reason.
  const thresholds = { ...DEFAULT_POLICY, evictionCost: 1 };

  it.each([
    ["in a calm pool", { minutes: 3, ageMs: 5 * MINUTE }, 1],
    ["from a new node of a busy pool", { ageMs: 5 * MINUTE }, 66],
    ["from one that is two hours old", { ageMs: 2 * HOUR }, 12],
    ["from one that is older than a day", { ageMs: 2 * DAY }, 1],
  ])("%s", (_, shape, times) => {
    const { kept } = poolOf({ nodes: 6, podsOnEach: 12, ...shape }).plan({
      thresholds,
    });
    const [, dollars] = /less than the \$([\d.,]+) /.exec(kept.get("n1")[0].message);
    expect(Number(dollars.replace(",", ""))).toBe(12 * times);
  });
});

describe("a half-empty new node, whose pods fit on no other, is replaced to save $0.38", () => {
  it.each([
    ["with 6 pods in a calm pool", { minutes: 3, pods: 6 }, true],
    ["with 2 in a busy one", { pods: 2 }, true],
    ["but not with 3, as their evictions count twice", { pods: 3 }, false],
  ])("%s", (_, { pods, minutes }, isReplaced) => {
    const cluster = poolOf({ podsOnEach: 15, minutes, ageMs: 5 * MINUTE });
    cluster.addNode("new", "D16s_v5", [["api", pods, 6 / pods]], { bornAt: NOW - 5 * MINUTE });
    cluster.addPods("n1", "api", 1, 0.1);
    const moved = cluster.plan().moves.flatMap(({ claims }) => claims.map(({ metadata }) => metadata.name));
    expect(moved).toEqual(isReplaced ? ["new"] : []);
  });
});

describe("the nodes that go next, while all wait for their consolidateAfter,", () => {
  const closedFor = (reason) => ({ budgets: [{ nodes: "0", reasons: [reason] }] });
  const protectedPod = { metadata: { annotations: { "karpenter.sh/do-not-disrupt": "true" } } };

  it.each([
    ["include an empty one", { nodes: [[]] }, ["x0"]],
    ["include one whose pods fit elsewhere", { nodes: [[3, 1]] }, ["x0"]],
    [
      "are only as many as can go together",
      {
        nodes: [
          [1, 9],
          [1, 9, { memory: "1Gi" }],
          [1, 5],
        ],
      },
      ["x0"],
    ],
    ["do not count on the room of an empty one", { nodes: [[], [1, 9]] }, ["x0"]],
    ["leave out one whose evictions cost more than it does", { nodes: [[12, 0.1]] }, []],
    ["leave out one with a protected pod", { nodes: [[3, 1, protectedPod]] }, []],
    ["leave out what a budget of 0 keeps", { nodes: [[], [3, 1]], disruption: closedFor("Underutilized") }, ["x0"]],
    ["leave out an empty one that it keeps", { nodes: [[]], disruption: closedFor("Empty") }, []],
    [
      "are only empty ones under WhenEmpty",
      { nodes: [[], [3, 1]], disruption: { consolidationPolicy: "WhenEmpty" } },
      ["x0"],
    ],
  ])("%s", (_, { nodes, disruption }, next) => {
    const spec = { disruption: { consolidateAfter: "1h", ...disruption } };
    const cluster = poolOf({ podsOnEach: 13, ageMs: 5 * MINUTE, spec });
    cluster.addPods("n1", "api", 1, 0.1);
    for (const [at, pods] of nodes.entries())
      cluster.addNode(`x${at}`, "D16s_v5", pods.length > 0 ? [["api", ...pods]] : [], { bornAt: NOW - 5 * MINUTE });
    const plan = cluster.plan({ lookAhead: ["default"] });
    expect([[...plan.next], plan.moves]).toEqual([next, []]);
  });
});

/** The sizes that are bought for the pending pods. */
function sizesFor(cluster, more = {}) {
  const state = cluster.state();
  const pods = state.pods.filter((it) => !it.spec.nodeName);
  const request = { state, offerings: cluster.offerings, now: NOW, pods, ...more };
  const { claims } = forBusyPools(request, planPurchases(request), DEFAULT_POLICY);
  return claims.map(({ instanceType }) => instanceType.name.replace("Standard_", ""));
}

const addPendingIn = (cluster, zone, waitedMs = 0) =>
  cluster.addPods(undefined, `in-${zone}`, 1, 1, {
    nodeSelector: { [Label.zone]: `westus2-${zone}` },
    metadata: { creationTimestamp: timestamp(NOW - waitedMs) },
  });

describe("a small pod for each zone without a node gets", () => {
  it.each([
    ["a size that suits a busy pool", { podsOnEach: 12 }, [2], ["D4s_v5"]],
    ["the cheapest in a calm one", { podsOnEach: 12, minutes: 3 }, [2], ["D2s_v5"]],
    ["the cheapest if under 70% of the pool is requested", { podsOnEach: 10 }, [2], ["D2s_v5"]],
    ["a size that suits, in two zones", { podsOnEach: 12 }, [2, 3], ["D4s_v5", "D4s_v5"]],
    ["the cheapest if it is left over from the last purchase", { podsOnEach: 12, waitedMs: 2 * DAY }, [2], ["D2s_v5"]],
  ])("%s", (_, { waitedMs, ...shape }, zones, sizes) => {
    const cluster = poolOf(shape);
    for (const zone of zones) addPendingIn(cluster, zone, waitedMs);
    expect(sizesFor(cluster)).toEqual(sizes);
  });
});

describe("three new pods of two cores, in a pool of 160 cores, get", () => {
  const minValues = [ON_DEMAND, { ...D_SERIES, minValues: 3 }];

  it.each([
    ["the size that they need after one recent purchase", { minutesAgo: [1] }, "D8s_v5"],
    ["a larger one after two", {}, "D16s_v5"],
    ["the size that they need if those are long ago", { minutesAgo: [30, 31] }, "D8s_v5"],
    ["a larger one within a limit that holds two of them", { spec: { limits: { cpu: "192" } } }, "D16s_v5"],
    ["none that takes the last of a limit", { spec: { limits: { cpu: "176" } } }, "D8s_v5"],
    [
      "none that takes the last of the region's quota",
      { quota: new Map([["cores", { used: 0, limit: 176 }]]) },
      "D8s_v5",
    ],
    [
      "none for which minValues would be relaxed",
      { spec: { requirements: minValues }, options: { minValuesPolicy: "BestEffort" } },
      "D8s_v5",
    ],
  ])("%s", (_, { minutesAgo = [0.5, 1], spec, ...request }, size) => {
    const cluster = poolOf({ nodes: 10 - minutesAgo.length, podsOnEach: 14, spec });
    for (const ago of minutesAgo) {
      const full = [["web", 14, 1, { memory: "3584Mi" }]];
      const { claim } = cluster.addNode(`bought-${ago}`, "D16s_v5", full, { bornAt: NOW - ago * MINUTE });
      Object.assign(claim, withNominations(claim, cluster.lists.pods.slice(-1)));
    }
    cluster.addPods(undefined, "new", 3, 2, { memory: "7Gi" });
    expect(sizesFor(cluster, request)).toEqual([size]);
  });
});

import { describe, expect, it } from "vitest";
import { Label } from "../../../../shared/api/names.ts";
import { DEFAULT_POLICY } from "../../../../shared/model/policy.ts";
import { forBusyPools } from "../../../../shared/planner/provisioning/busy-pools.ts";
import { planPurchases } from "../../../../shared/planner/provisioning/purchases.ts";
import { DAY, HOUR, MINUTE, timestamp } from "../../../../shared/util/clock.ts";
import { MemoryCluster, NOW } from "../../../support/memory-cluster.ts";

/** Nodes of 16 cores called n0, n1 and so on, with pods of one core. One pod came to n0 in each of the last `minutes`. */
function poolOf({ nodes = 4, podsOnEach, minutes = 4, ageMs = DAY }) {
  const cluster = new MemoryCluster();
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
    ["from a new node of a busy pool", { ageMs: 5 * MINUTE }, 75],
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

describe("a small pod for each zone without a node gets", () => {
  it.each([
    ["a size that suits a busy pool", { podsOnEach: 12 }, [2], ["D4s_v5"]],
    ["the cheapest in a calm one", { podsOnEach: 12, minutes: 3 }, [2], ["D2s_v5"]],
    ["the cheapest if under 70% of the pool is requested", { podsOnEach: 10 }, [2], ["D2s_v5"]],
    ["a size that suits, in two zones", { podsOnEach: 12 }, [2, 3], ["D4s_v5", "D4s_v5"]],
  ])("%s", (_, shape, zones, sizes) => {
    const cluster = poolOf(shape);
    for (const zone of zones)
      cluster.addPods(undefined, `in-${zone}`, 1, 1, { nodeSelector: { [Label.zone]: `westus2-${zone}` } });
    const state = cluster.state();
    const request = {
      state,
      offerings: cluster.offerings,
      now: NOW,
      pods: state.pods.filter((it) => !it.spec.nodeName),
    };
    const { claims } = forBusyPools(request, planPurchases(request), DEFAULT_POLICY);
    expect(claims.map(({ instanceType }) => instanceType.name.replace("Standard_", ""))).toEqual(sizes);
  });
});

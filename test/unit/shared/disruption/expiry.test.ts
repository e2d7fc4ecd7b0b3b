import { expect, it } from "vitest";
import { expiryStarts } from "../../../../shared/disruption/expiry.ts";
import { planDisruptions } from "../../../../shared/disruption/plan.ts";
import { MINUTE } from "../../../../shared/util/clock.ts";
import { BESIDE_UPSTREAM, budgets, cluster, members, NOW, OFFERINGS, poolOf } from "../../../support/cluster.ts";

it.each([
  ["a node goes with a tenth of its life and one turn to spare", "100h", 1, 1, [615]],
  ["nodes that were born together queue up", "100h", 3, 1, [615, 630, 645]],
  ["as many abreast as the budget allows", "100h", 3, 2, [615, 615, 630]],
  ["one by one under a budget that is closed now", "100h", 2, 0, [615, 630]],
  ["none goes in the first half of its life", "20m", 2, 1, [10, 10]],
  ["a node that never expires stays", "Never", 1, 1, []],
])("%s", (_, expireAfter, count, atOnce, minutesEarly) => {
  const { claims } = cluster(members(count, { age: 0, spec: { expireAfter } }));
  const deadline = NOW + ({ "100h": 6000, "20m": 20 }[expireAfter] ?? 0) * MINUTE;
  expect([...expiryStarts(claims, atOnce).values()].map((start) => (deadline - start) / MINUTE)).toEqual(minutesEarly);
});

it.each([
  ["within the budget, new node first", "1", {}, [["Expired", 1]]],
  ["not while the pool is frozen", "0", {}, []],
  ["and not early beside another Karpenter", "1", { ownership: BESIDE_UPSTREAM }, []],
])("old nodes are replaced %s", (_, budget, more, want) => {
  const state = cluster(members(3, { age: 5900, spec: { expireAfter: "100h" } }), {
    pool: poolOf({ replicas: 3, ...budgets(budget) }),
    ...more,
  });
  const { moves } = planDisruptions({ state, now: NOW, offerings: OFFERINGS });
  expect(moves.map(({ cause, replacements }) => [cause, replacements.length])).toEqual(want);
});

// Pods that come just after consolidation has chosen a node for deletion.
import { describe, expect, it } from "vitest";
import { transitionOf } from "../../shared/api/conditions.ts";
import { createdAt } from "../../shared/api/objects.ts";
import { HOUR, MINUTE, SECOND } from "../../shared/util/clock.ts";
import { CAPACITY_TYPE, expression, SIZE, ZONE, ZONES } from "../support/scheduling/objects.ts";
import {
  apply,
  applyDeployment,
  entriesOf,
  pool,
  run,
  scale,
  unbound,
  workload,
  worldWithFeatures,
} from "./scenario.ts";

const inZone = (at) => ({ nodeSelector: { [ZONE]: ZONES[at] } });
const deployed = (name, replicas, cpu, afterMs = 0) => apply(workload(name, replicas, { cpu, ...inZone(0) }), afterMs);

/** A cluster at rest in which `web` shrinks. `followedBy` adds events one second after a node is chosen for that. */
function shrinking(events, replicas, sizes = ["Standard_D8s_v5"]) {
  const requirements = [expression(SIZE, "In", ...sizes), expression(CAPACITY_TYPE, "In", "on-demand")];
  const pools = [pool("general", { template: { requirements }, disruption: { budgets: [{ nodes: "100%" }] } })];
  const { world } = run(worldWithFeatures({ pools }), events, { forMs: HOUR });
  const play = (more) => run(world, [scale("web", replicas, 0), ...more], { forMs: 20 * MINUTE });
  const [chosen] = entriesOf(play([]), "deleted");
  const afterMs = transitionOf(chosen.claim, "DisruptionReason") - world.now + SECOND;
  function followedBy(...more) {
    const timeline = play(more.map((event) => ({ ...event, afterMs })));
    const waited = entriesOf(timeline, "bound").filter(({ at, pod }) => at - createdAt(pod) > 10 * SECOND);
    return {
      deleted: entriesOf(timeline, "deleted").length,
      launched: entriesOf(timeline, "launched").length,
      waited: waited.length + unbound(timeline.world).length,
    };
  }
  return { cause: chosen.cause, followedBy };
}

const NOTHING = { deleted: 0, launched: 0, waited: 0 };

describe.each([
  ["Empty", []],
  ["Underutilized", [deployed("small", 2, "500m", 20 * MINUTE)]],
])("a node that is about to be deleted as %s", (expected, others) => {
  const { cause, followedBy } = shrinking([deployed("web", 2, "5"), ...others], 1);

  it("stays for a pod that has room nowhere else, and nothing is bought", () => {
    expect([cause, followedBy(scale("web", 2))]).toEqual([expected, NOTHING]);
  });

  it("takes its share of a burst, and only the rest is bought for", () => {
    expect(followedBy(scale("web", 4))).toEqual({ deleted: 0, launched: 2, waited: 2 });
  });

  it.each([
    ["has room on another node", { cpu: "100m" }, {}],
    ["needs another zone", { cpu: "5", ...inZone(1) }, { launched: 1, waited: 1 }],
    ["fits no node", { cpu: "50" }, { waited: 1 }],
  ])("still goes if the new pod %s", (_, spec, outcome) => {
    expect(followedBy(apply(workload("new", 1, spec)))).toEqual({ ...NOTHING, deleted: 1, ...outcome });
  });
});

it("a node that stays keeps a CapacityBuffer's room too", () => {
  const spec = { scalableRef: { kind: "Deployment", name: "shape" }, replicas: 3 };
  const buffer = [
    ...applyDeployment(workload("shape", 0, { cpu: "2", ...inZone(0) })),
    apply({ kind: "CapacityBuffer", metadata: { name: "spare" }, spec }),
  ];
  expect(shrinking([deployed("web", 3, "5"), ...buffer], 1).followedBy(scale("web", 3))).toEqual(NOTHING);
});

it("a small pod does not wait for the node that a large one needs", () => {
  const { followedBy } = shrinking([deployed("web", 1, "2")], 0, ["Standard_D4s_v5", "Standard_D8s_v5"]);
  expect(followedBy(scale("web", 1), deployed("large", 1, "4500m"))).toMatchObject({ launched: 1, waited: 1 });
});

it("nothing is bought for the pods of a node whose deletion a new pod has made impossible", () => {
  const { followedBy } = shrinking([deployed("web", 2, "4"), deployed("small", 2, "1500m", 20 * MINUTE)], 1);
  expect(followedBy(deployed("new", 1, "1500m"))).toEqual(NOTHING);
});

import { describe, expect, it } from "vitest";
import { Annotation } from "../../../../shared/api/names.ts";
import { bufferReports, withSpareRoom } from "../../../../shared/explain/buffers.ts";
import { whyClaim } from "../../../../shared/explain/why/node.ts";
import { withoutSchedule } from "../../../../shared/planner/provisioning/buffer-demand.ts";
import { withWorkloads } from "../../../../shared/simulation/manifests.ts";
import { MINUTE } from "../../../../shared/util/clock.ts";
import { apply, applyDeployment, pool, run, workload, worldWithFeatures } from "../../../simulation/scenario.ts";
import { requirement } from "../../../support/objects.ts";

const requirements = [
  requirement("karpenter.sh/capacity-type", "on-demand"),
  requirement("node.kubernetes.io/instance-type", "Standard_D4s_v5"),
];
const PRICE = 0.192;
const buffer = (name, replicas, annotations = {}) => ({
  kind: "CapacityBuffer",
  metadata: { name, namespace: "default", annotations },
  spec: { scalableRef: { kind: "Deployment", name: "web" }, replicas },
});

/** Three pods of `web` fit on a node. */
const worldWith = (replicas, ...buffers) =>
  run(
    worldWithFeatures({ pools: [pool("general", { template: { requirements } })] }),
    [...applyDeployment(workload("web", replicas)), ...buffers.map((each) => apply(each))],
    { forMs: 5 * MINUTE },
  ).world;

it.each([
  ["0 9 * * *", { pods: 2, isIgnored: false }],
  ["banana", { pods: 0, isIgnored: true, message: expect.stringContaining("must be a cron schedule") }],
])("a buffer with the schedule %s, when planned as if it were open, gives %j", (schedule, expected) => {
  const world = worldWith(1);
  const scheduled = buffer("a", 2, { [Annotation.schedule]: schedule, [Annotation.duration]: "5m" });
  const state = world.state.with({ buffers: [withoutSchedule(scheduled, world.now)] });
  expect(bufferReports({ ...world, state })).toMatchObject([expected]);
});

describe("the price of a CapacityBuffer", () => {
  it("is its part of a node that only buffers use, whatever is left over there", () => {
    expect(bufferReports(worldWith(0, buffer("a", 1), buffer("b", 1)))).toMatchObject(
      Array(2).fill({ ownNodes: 1, hourlyPrice: PRICE / 2 }),
    );
  });

  it("is the share that it requests of a node that real pods use too", () => {
    const world = worldWith(1, buffer("a", 2));
    expect(bufferReports(world)).toMatchObject([{ ownNodes: 0, hourlyPrice: expect.closeTo((PRICE * 2) / 3.86, 3) }]);
    expect(withSpareRoom(world).podsOn(world.state.claims[0])).toHaveLength(3);
    expect(whyClaim(world, world.state.claims[0]).reasons[0]).toMatchObject({
      reason: "SpareCapacity",
      message: expect.stringContaining("default/a: room for 2 pods"),
    });
  });

  it("is nothing outside its schedule, which has a price of its own and joins times that overlap", () => {
    const annotations = { "aks-karpenter.io/schedule": "0 15,16 * * *", "aks-karpenter.io/duration": "90m" };
    const schedule = { opensAt: "2026-01-21T15:00:00Z", closesAt: "2026-01-21T17:30:00Z", hourlyPrice: 2 * PRICE };
    expect(bufferReports(worldWith(0, buffer("a", 4, annotations)))).toMatchObject([{ hourlyPrice: 0, schedule }]);
  });

  it("follows a workload that is in the same files", () => {
    const world = worldWith(0);
    const files = [buffer("a", 2), workload("web", 0, { cpu: "3" })].map((object) => ({ kind: object.kind, object }));
    const { state } = withWorkloads(world.state, files);
    expect(bufferReports({ ...world, state })).toMatchObject([{ newNodes: 2, hourlyPrice: 2 * PRICE }]);
  });
});

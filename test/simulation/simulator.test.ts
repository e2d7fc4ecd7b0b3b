// The simulator's stand-ins for Kubernetes and Azure, and its promises: one result for a seed, and a bound on effort.
import { describe, expect, it } from "vitest";
import { DAY, HOUR, MINUTE, SECOND } from "../../shared/util/clock.ts";
import { requirement } from "../support/objects.ts";
import {
  apply,
  emptyWorld,
  entriesOf,
  marketFrom,
  pdb,
  podsOf,
  pool,
  run,
  settled,
  story,
  unbound,
  workload,
  ZONES,
} from "./scenario.ts";

const ZONE = "topology.kubernetes.io/zone";
const only = (...requirements) => ({ template: { requirements } });
const ON_DEMAND = requirement("karpenter.sh/capacity-type", "on-demand");
const SMALL = requirement("karpenter.azure.com/sku-cpu", "4");
const web = (replicas, more) => workload("web", replicas, more);
const scale = (replicas, afterMs = 0) => ({ type: "scale", workload: "default/web", replicas, afterMs });
const zonesOf = (world, name) =>
  podsOf(world, name).map(({ spec }) => world.state.nodes.get(spec.nodeName)?.metadata.labels[ZONE]);

describe("a simulation", () => {
  const events = [apply(web(30)), scale(4, HOUR), { type: "evictSpot", count: 1, afterMs: 2 * HOUR }];

  it("is the same for a seed, and differs with another", () => {
    const [first, again, other] = [1, 1, 2].map((seed) => story(run(emptyWorld(), events, { seed })));
    expect(again).toBe(first);
    expect(other).not.toBe(first);
  });

  it("says whether it came to rest, or ran out of time or effort", () => {
    const ends = [{}, { forMs: MINUTE }, { effort: 100 }].map((limits) => run(emptyWorld(), events, limits).end);
    expect(ends).toEqual(["rest", "time", "effort"]);
  });

  it("takes no more effort for a quiet year than for a quiet day", () => {
    const world = settled([web(10)]);
    expect(run(world, [], { forMs: 365 * DAY }).effort).toBe(run(world, []).effort);
  });

  it("gives each Node a capacity, from which the plugin reads how many pods the next one takes", () => {
    const [{ status }] = settled([web(1)]).state.nodes.values();
    expect(status.capacity).toMatchObject({ cpu: "2", pods: "250" });
  });

  it("bills each VM from its launch, and counts the time that pods wait", () => {
    const timeline = run(emptyWorld({ pools: [pool("general", only(ON_DEMAND, SMALL))] }), [apply(web(3))], {
      forMs: 10 * HOUR,
    });
    const [[{ hourlyPrice }], [{ at }]] = [entriesOf(timeline, "launched"), entriesOf(timeline, "initialized")];
    expect(timeline.spent).toBeCloseTo(10 * hourlyPrice, 3);
    expect(timeline.pendingMs).toBe(3 * (at - emptyWorld().now));
  });
});

describe("workloads", () => {
  it("a restart replaces every pod, and keeps three quarters ready", () => {
    const world = settled([web(8)]);
    const ready = [];
    const onMoment = ({ pods }) =>
      ready.push(pods.filter((pod) => pod.status.phase === "Running" && !pod.metadata.deletionTimestamp).length);
    const after = run(world, [{ type: "restart", workload: "default/web", afterMs: 0 }], { onMoment }).world;
    const before = new Set(podsOf(world, "web").map(({ metadata }) => metadata.name));
    expect(podsOf(after, "web").map(({ metadata }) => before.has(metadata.name))).toEqual(Array(8).fill(false));
    expect(Math.min(...ready)).toBe(6);
  });

  it("a StatefulSet's pod waits for the zone of its disk", () => {
    const world = settled([workload("db", 1, { kind: "StatefulSet", disk: true })]);
    const [zone] = zonesOf(world, "db");
    const outage = [
      { type: "sellOut", zone, afterMs: 0 },
      { type: "evictSpot", afterMs: 0 },
    ];
    expect(unbound(run(world, outage, { forMs: HOUR }).world).map(({ metadata }) => metadata.name)).toEqual(["db-0"]);
    expect(
      zonesOf(
        run(
          world,
          outage.map((each) => ({ ...each, forMs: HOUR })),
        ).world,
        "db",
      ),
    ).toEqual([zone]);
  });

  it("a Job's pods end, and their nodes go", () => {
    const timeline = run(emptyWorld(), [apply(workload("batch", 3, { kind: "Job" }), 0, { runsForMs: HOUR })]);
    expect([timeline.world.state.pods, timeline.hourlyPrice, entriesOf(timeline, "evicted")]).toEqual([[], 0, []]);
  });

  it("a pod without a controller is lost with its node", () => {
    const timeline = run(settled([workload("bare", 1, { kind: "Pod" })]), [{ type: "evictSpot", afterMs: 0 }]);
    expect([entriesOf(timeline, "lost").length, timeline.world.state.pods]).toEqual([1, []]);
  });

  it("a PDB lets one pod go at a time", () => {
    const world = settled([web(3), pdb("web")], { pools: [pool("general", only(SMALL))] });
    const [{ metadata }] = world.state.claims;
    const times = entriesOf(
      run(world, [{ type: "delete", kind: "claims", name: metadata.name, afterMs: 0 }]),
      "evicted",
    ).map(({ at }) => at);
    expect(times).toHaveLength(3);
    expect(Math.min(times[1] - times[0], times[2] - times[1])).toBeGreaterThanOrEqual(10 * SECOND);
  });

  it("every node gets its DaemonSets' pods, and a spread is kept", () => {
    const topologySpreadConstraints = [
      {
        maxSkew: 1,
        minDomains: 3,
        topologyKey: ZONE,
        whenUnsatisfiable: "DoNotSchedule",
        labelSelector: { matchLabels: { app: "web" } },
      },
    ];
    const world = settled([
      workload("logs", 1, { kind: "DaemonSet", cpu: "100m" }),
      web(3, { topologySpreadConstraints }),
    ]);
    expect([zonesOf(world, "logs").sort(), zonesOf(world, "web").sort()]).toEqual([ZONES, ZONES]);
  });
});

describe("Azure", () => {
  it("sells no more than the quota, whatever the controller believes", () => {
    const market = marketFrom({ sizes: /^Standard_D[248]s_v5$/, quota: { cores: { used: 0, limit: 8 } } });
    const { world } = run(emptyWorld({ market, pools: [pool("general", only(ON_DEMAND))] }), [apply(web(12))], {
      forMs: HOUR,
    });
    const vCpus = world.state.claims.map(({ status }) => Number(status?.capacity?.cpu ?? 0));
    expect([vCpus.reduce((a, b) => a + b), unbound(world).length > 0]).toEqual([8, true]);
  });

  it("a node that is unreachable is repaired, unless it comes back in time", () => {
    const world = settled([web(12)], { pools: [pool("general", only(SMALL))] });
    const causes = (forMs) =>
      entriesOf(run(world, [{ type: "breakNodes", how: "unreachable", count: 1, forMs, afterMs: 0 }]), "deleted").map(
        ({ cause }) => cause,
      );
    expect([causes(undefined), causes(2 * MINUTE)]).toEqual([["Unhealthy"], []]);
  });
});

it("a controller that is down does nothing, and goes on when it is back", () => {
  const timeline = run(emptyWorld(), [{ type: "restartController", downMs: HOUR, afterMs: 0 }, apply(web(2))]);
  expect(entriesOf(timeline, "launched")[0].at - emptyWorld().now).toBeGreaterThanOrEqual(HOUR);
  expect(unbound(timeline.world)).toEqual([]);
});

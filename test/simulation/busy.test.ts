// Workloads that keep changing: they grow, and are rolled out in a cluster that is full.
import { describe, expect, it } from "vitest";
import { transitionOf } from "../../shared/api/conditions.ts";
import { FILL_TAINTS } from "../../shared/api/names.ts";
import { createdAt } from "../../shared/api/objects.ts";
import { hasTaint } from "../../shared/planner/actions.ts";
import { planFreeze } from "../../shared/planner/budgets/freeze.ts";
import { HOUR, MINUTE, SECOND } from "../../shared/util/clock.ts";
import { merged } from "../../shared/util/json.ts";
import {
  apart,
  CAPACITY_TYPE,
  expression,
  HOSTNAME,
  preferring,
  ratherApart,
  SIZE,
  softSpread,
  ZONE,
  ZONES,
} from "../support/scheduling/objects.ts";
import {
  apply,
  emptyWorld,
  entriesOf,
  marketFrom,
  podsOf,
  pool,
  run,
  START,
  scale,
  TIMES,
  unbound,
  workload,
} from "./scenario.ts";

describe("a workload that grows every two minutes", () => {
  const STEPS = 12;
  const ramp = (steps, options = {}, limits = {}) =>
    run(
      emptyWorld(options),
      [
        apply(workload("web", 100, { memory: "3Gi" })),
        ...Array.from({ length: steps }, (_, at) => scale("web", 100 + 7 * (at + 1), HOUR + 2 * at * MINUTE)),
      ],
      limits,
    );
  const launchesIn = (timeline) => entriesOf(timeline, "launched").filter(({ at }) => at >= START + HOUR);
  const waitedIn = (timeline) =>
    entriesOf(timeline, "bound").filter(
      ({ at, pod }) => at >= START + HOUR && at > Date.parse(pod.metadata.creationTimestamp) + MINUTE,
    );
  const coresIn = ({ world }) =>
    world.state.claims.reduce((total, { status }) => total + Number(status.capacity.cpu), 0);

  it("finds room waiting at some of the steps, and no pod is evicted for it", () => {
    const timeline = ramp(STEPS, {}, { forMs: HOUR + (2 * STEPS + 2) * MINUTE });
    expect(unbound(timeline.world)).toEqual([]);
    expect(waitedIn(timeline).length).toBeLessThan(0.75 * 7 * STEPS);
    expect(entriesOf(timeline, "evicted").filter(({ at }) => at >= START + HOUR)).toEqual([]);
  });

  it.each([3, 5])("has no more than a tenth of its NodePool to spare when it stops after %i steps", (steps) => {
    const timeline = ramp(steps, {}, { forMs: HOUR + (2 * steps + 2) * MINUTE });
    // A node gives about 5% of its cores to the system, or strands them.
    expect(coresIn(timeline)).toBeLessThanOrEqual((100 + 7 * steps) * 1.15 * 1.05);
  });

  it("gets only what it needs at the first two steps", () => {
    const prices = launchesIn(ramp(2, {}, { forMs: HOUR + 10 * MINUTE })).map(({ hourlyPrice }) => hourlyPrice);
    // That of two D8s_v5.
    expect(prices.reduce((total, price) => total + price)).toBeLessThanOrEqual(0.768);
  });

  it("keeps the room that it bought for the trend, though a smaller node would pay for its evictions", () => {
    const pools = [pool("general", { template: { requirements: [expression(CAPACITY_TYPE, "In", "on-demand")] } })];
    const steps = Array.from({ length: 6 }, (_, at) => scale("web", 105 + 5 * at, HOUR + 4 * at * MINUTE));
    const timeline = run(emptyWorld({ pools }), [apply(workload("web", 100, { cpu: "3", memory: "10Gi" })), ...steps], {
      forMs: HOUR + 23 * MINUTE,
      times: { ...TIMES, bootMs: 1.5 * MINUTE },
    });
    expect(launchesIn(timeline).length).toBeLessThan(steps.length);
    expect(entriesOf(timeline, "evicted").filter(({ at }) => at >= START + HOUR)).toEqual([]);
  });

  it("stays within the NodePool's limits", () => {
    const timeline = ramp(6, { pools: [pool("general", { limits: { cpu: "160" } })] }, { forMs: 2 * HOUR });
    expect(unbound(timeline.world)).toEqual([]);
    expect(coresIn(timeline)).toBeLessThanOrEqual(160);
  });
});

describe.each([
  ["zones", ZONE, softSpread("web", ZONE)],
  ["nodes", HOSTNAME, ratherApart("web", HOSTNAME)],
])("replicas that prefer different %s, and all fit on the only node", (_, key, rules) => {
  const domainsIn = ({ world }) =>
    new Set(podsOf(world, "web").map(({ spec }) => world.state.nodes.get(spec.nodeName).metadata.labels[key])).size;
  const web = (replicas) => workload("web", replicas, { cpu: "100m", memory: "100Mi", ...rules });
  const first = apply(workload("first", 1, { cpu: "500m" }));

  it.each([
    ["are created there", [first, apply(web(3), HOUR)]],
    ["are scaled up from one", [apply(web(1)), scale("web", 3, HOUR)]],
  ])("get three when they %s, with one eviction for each that moves", (_, events) => {
    const timeline = run(emptyWorld(), events);
    expect([domainsIn(timeline), timeline.world.state.nodes.size, timeline.end]).toEqual([3, 3, "rest"]);
    expect(entriesOf(timeline, "rebalanced", "evicted")).toHaveLength(2);
  });

  it("get three even if a node takes five minutes to start", () => {
    const timeline = run(emptyWorld(), [first, apply(web(3), HOUR)], { times: { ...TIMES, bootMs: 5 * MINUTE } });
    expect(domainsIn(timeline)).toBe(3);
  });

  it("get them again after a second scale-up, soon after the first", () => {
    const again = [scale("web", 1, HOUR + 6 * MINUTE), scale("web", 3, HOUR + 9 * MINUTE)];
    const timeline = run(emptyWorld(), [first, apply(web(3), HOUR), ...again], { forMs: HOUR + 15 * MINUTE });
    expect([domainsIn(timeline), entriesOf(timeline, "rebalanced").length]).toEqual([3, 4]);
  });

  it("get no node and no eviction where preferences are ignored", () => {
    const timeline = run(emptyWorld({ policy: { preferencePolicy: "Ignore" } }), [first, apply(web(3), HOUR)]);
    expect([entriesOf(timeline, "launched").length, entriesOf(timeline, "rebalanced")]).toEqual([1, []]);
  });
});

describe("a busy NodePool", () => {
  const LAST_STEP = HOUR + 22 * MINUTE;
  const growing = (web = {}) => [
    apply(workload("web", 100, { memory: "3Gi", ...web })),
    ...Array.from({ length: 12 }, (_, at) => scale("web", 100 + 7 * (at + 1), HOUR + 2 * at * MINUTE)),
  ];
  const play = (events, { forMs = LAST_STEP + 3 * MINUTE, ...options } = {}) =>
    run(emptyWorld(options), events, { forMs });
  const frozen = merged(pool(), planFreeze(pool(), START, ["Empty"]).patch);
  const fillTaintsOn = (node) => FILL_TAINTS.filter((taint) => hasTaint(node, taint)).length;
  const taintsFromOldest = ({ world: { state } }) =>
    state.claims.toSorted((a, b) => createdAt(a) - createdAt(b)).map((claim) => fillTaintsOn(state.nodeOf(claim)));
  const coresBoughtAfter = (timeline, afterMs) =>
    entriesOf(timeline, "launched")
      .filter(({ at }) => at >= START + afterMs)
      .map(({ claim }) => Number(claim.status.capacity.cpu));

  it("has its oldest nodes filled first, and its newest last", () => {
    const taints = taintsFromOldest(play(growing()));
    expect([taints.slice(0, 3), taints.filter(Boolean)]).toEqual([[0, 0, 0], taints.filter(Boolean).sort()]);
    expect(taints).toContain(2);
  });

  it.each([
    ["once it is calm", growing(), { forMs: LAST_STEP + 15 * MINUTE }],
    ["while it is frozen", [...growing(), apply(frozen, LAST_STEP)], {}],
    [
      "if it is never consolidated",
      growing(),
      { pools: [pool("general", { disruption: { consolidateAfter: "Never" } })] },
    ],
  ])("has no such taint %s", (_, events, options) => {
    expect(new Set(taintsFromOldest(play(events, options)))).toEqual(new Set([0]));
  });

  it("has none on the nodes that its pods prefer", () => {
    const { state } = play(growing(preferring(expression(ZONE, "In", ZONES[0], ZONES[1])))).world;
    const elsewhere = apply(workload("other", 1, { nodeSelector: { [ZONE]: ZONES[2] } }), HOUR + 10 * MINUTE);
    const after = play([...growing(preferring(expression(ZONE, "In", ZONES[0], ZONES[1]))), elsewhere]).world.state;
    const taintedZones = ({ nodes }) =>
      [...nodes.values()].filter(fillTaintsOn).map(({ metadata }) => metadata.labels[ZONE]);
    // While every Node is as good, a taint takes nothing from them.
    expect(taintedZones(state)).not.toEqual([]);
    expect(taintedZones(after).filter((zone) => zone !== ZONES[2])).toEqual([]);
  });

  it("gives them up for a roll, which evicts each pod once", () => {
    const changed = apply(pool("general", { labels: { roll: "1" } }), LAST_STEP + 3 * MINUTE);
    const timeline = play([...growing(), changed], { forMs: 3 * HOUR });
    const rolledUntil = entriesOf(timeline, "deleted").findLast(({ cause }) => cause === "Drifted").at;
    const evicted = entriesOf(timeline, "evicted").filter(
      ({ at }) => at > START + LAST_STEP && at <= rolledUntil + MINUTE,
    );
    expect(evicted).toHaveLength(podsOf(timeline.world, "web").length);
  });

  it("keeps new replicas apart", () => {
    const small = workload("api", 3, { cpu: "100m", memory: "100Mi", ...ratherApart("api", HOSTNAME) });
    const { world } = play([...growing(), apply(small, LAST_STEP + 3 * MINUTE)], { forMs: LAST_STEP + 6 * MINUTE });
    expect(new Set(podsOf(world, "api").map(({ spec }) => spec.nodeName)).size).toBe(3);
  });

  describe("with one pod that fits nowhere", () => {
    const tied = (afterMs) => apply(workload("tied", 1, { nodeSelector: { team: "a" } }), afterMs);
    const pools = [pool("general", { template: { requirements: [expression("team", "Exists")] } })];

    it.each([
      ["a node that suits all its pods", LAST_STEP + 2 * MINUTE, 16],
      ["the smallest node once it is calm", LAST_STEP + 30 * MINUTE, 2],
    ])("buys %s", (_, afterMs, cores) => {
      const timeline = play([...growing({ nodeSelector: { team: "b" } }), tied(afterMs)], {
        pools,
        forMs: afterMs + 4 * MINUTE,
      });
      expect(coresBoughtAfter(timeline, afterMs)).toEqual([cores]);
    });
  });

  it("buys no larger nodes while it is small", () => {
    const steps = Array.from({ length: 5 }, (_, at) => scale("web", at + 2, HOUR + 2 * at * MINUTE));
    const timeline = play([apply(workload("web", 1)), ...steps], { forMs: HOUR + 12 * MINUTE });
    expect(Math.max(...coresBoughtAfter(timeline, HOUR))).toBeLessThan(8);
  });
});

it("removes an empty node when its consolidateAfter is over, with no validation on top", () => {
  const pools = [pool("general", { disruption: { consolidateAfter: "2m" } })];
  const timeline = run(emptyWorld({ pools }), [apply(workload("web", 1)), scale("web", 0, HOUR)]);
  const [{ claim }] = entriesOf(timeline, "deleted");
  expect(transitionOf(claim, "DisruptionReason") - START - HOUR).toBe(2 * MINUTE);
});

describe("a pool of six nodes with room, whose only two in the last zone are the newest", () => {
  const BUSY_FROM = 2 * HOUR;
  const requirements = [expression(SIZE, "In", "Standard_D8s_v5"), expression(CAPACITY_TYPE, "In", "on-demand")];
  const [small, pools] = [{ cpu: "200m", memory: "200Mi" }, [pool("general", { template: { requirements } })]];
  // Five small Deployments take turns to restart, which keeps the pool busy.
  const base = [0, 1, 0, 1, 2, 2].map((zone, at) => {
    const manifest = workload(`base-${at}`, 1, { cpu: "5", nodeSelector: { [ZONE]: ZONES[zone] } });
    return apply(manifest, at * 12 * MINUTE);
  });
  const churn = Array.from({ length: 30 }, (_, at) =>
    apply(workload(`tick-${at % 5}`, 1, { cpu: "10m", memory: "10Mi" }), BUSY_FROM + at * MINUTE),
  );
  const play = (...events) =>
    run(emptyWorld({ pools }), [...base, ...churn, ...events], { forMs: BUSY_FROM + 25 * MINUTE });
  const deploy = (replicas, rules) => apply(workload("web", replicas, { ...small, ...rules }), BUSY_FROM + 10 * MINUTE);
  const zonesIn = ({ world }) =>
    podsOf(world, "web")
      .map(({ spec }) => world.state.nodes.get(spec.nodeName).metadata.labels[ZONE])
      .sort();
  const nearTheNewest = {
    affinity: {
      podAffinity: {
        preferredDuringSchedulingIgnoredDuringExecution: [
          { weight: 100, podAffinityTerm: { topologyKey: ZONE, labelSelector: { matchLabels: { app: "base-5" } } } },
        ],
      },
    },
  };

  it.each([
    ["a Deployment", {}],
    ["a StatefulSet with disks", { kind: "StatefulSet", disk: true }],
  ])("gives %s its three zones with no eviction", (_, more) => {
    const timeline = play(deploy(3, { ...softSpread("web", ZONE), ...more }));
    expect([zonesIn(timeline), entriesOf(timeline, "rebalanced", "evicted")]).toEqual([ZONES, []]);
  });

  it("leaves room in each zone for a new workload that is larger than most of its pods", () => {
    const nodes = [
      [0, 3],
      [1, 6.5],
      [2, 6.5],
      [0, 6.5],
      [1, 5],
      [2, 5],
    ].map(([zone, cores], at) => {
      const spec = { cpu: String(cores), memory: "16Gi", nodeSelector: { [ZONE]: ZONES[zone] } };
      return apply(workload(`base-${at}`, 1, spec), at * 12 * MINUTE);
    });
    const web = deploy(3, { ...softSpread("web", ZONE), cpu: "1500m", kind: "StatefulSet", disk: true });
    const tiny = apply(workload("tiny", 20, { cpu: "10m", memory: "10Mi" }), BUSY_FROM);
    const timeline = run(emptyWorld({ pools }), [...nodes, tiny, ...churn, web], { forMs: BUSY_FROM + 12 * MINUTE });
    expect(zonesIn(timeline)).toEqual(ZONES);
  });

  it.each([
    ["node", preferring(expression(ZONE, "In", ZONES[2]))],
    ["pod", nearTheNewest],
  ])("meets the preferred %s affinity of a new workload", (_, rules) => {
    expect(new Set(zonesIn(play(deploy(4, rules))))).toEqual(new Set([ZONES[2]]));
  });
});

it("removes the oldest node of a busy pool once its large pod has gone, though new pods would choose it", () => {
  const [BUSY_FROM, FREED_AT] = [2 * HOUR, 2 * HOUR + 10 * MINUTE];
  const requirements = [expression(SIZE, "In", "Standard_D8s_v5"), expression(CAPACITY_TYPE, "In", "on-demand")];
  const pools = [pool("general", { template: { requirements }, disruption: { consolidateAfter: "1m" } })];
  const large = {
    cpu: "6",
    nodeSelector: { [ZONE]: ZONES[0] },
    annotations: { "karpenter.sh/do-not-disrupt": "true" },
  };
  const base = Array.from({ length: 5 }, (_, at) => apply(workload(`base-${at}`, 1, large), at * 12 * MINUTE));
  const churn = Array.from({ length: 30 }, (_, at) =>
    apply(workload(`tick-${at}`, 1, { cpu: "10m", memory: "10Mi" }), BUSY_FROM + at * 30 * SECOND),
  );
  const timeline = run(emptyWorld({ pools }), [...base, ...churn, scale("base-0", 0, FREED_AT)], {
    forMs: FREED_AT + 3 * MINUTE,
  });
  expect(entriesOf(timeline, "deleted").map(({ claim }) => createdAt(claim) < START + 12 * MINUTE)).toEqual([true]);
});

describe("a busy pool whose last zone has a full node and one that has emptied", () => {
  const DEPLOYED_AT = HOUR + 10 * MINUTE;
  const requirements = [expression(SIZE, "In", "Standard_D8s_v5"), expression(CAPACITY_TYPE, "In", "on-demand")];
  const inZone = (at) => ({ nodeSelector: { [ZONE]: ZONES[at] } });
  const base = [0, 1, 2, 0, 1, 2].map((zone, at) => {
    const [replicas, cpu] = at === 2 ? [10, "730m"] : [1, "5"];
    return apply(workload(`base-${at}`, replicas, { cpu, ...inZone(zone) }), at * 5 * MINUTE);
  });
  const churn = Array.from({ length: 14 }, (_, at) =>
    apply(workload(`tick-${at % 5}`, 1, { cpu: "10m", memory: "10Mi", ...inZone(0) }), HOUR + at * MINUTE),
  );
  const play = (disruption, emptyForMs, ...events) =>
    run(
      emptyWorld({ pools: [pool("general", { template: { requirements }, disruption })] }),
      [...base, ...churn, scale("base-5", 0, DEPLOYED_AT - emptyForMs), ...events],
      { forMs: DEPLOYED_AT + 10 * MINUTE },
    );

  it.each([
    ["0s", 9 * SECOND],
    ["10m", 5 * MINUTE],
  ])("gives a StatefulSet its three zones under a consolidateAfter of %s", (consolidateAfter, emptyForMs) => {
    const web = workload("web", 3, { ...softSpread("web", ZONE), kind: "StatefulSet", disk: true });
    const { world } = play({ consolidateAfter }, emptyForMs, apply(web, DEPLOYED_AT));
    const zones = podsOf(world, "web").map(({ spec }) => world.state.nodes.get(spec.nodeName).metadata.labels[ZONE]);
    expect(zones.sort()).toEqual(ZONES);
  });

  it("waits to remove the empty one, and does not drain the full one onto it", () => {
    const timeline = play({ consolidateAfter: "10m" }, 5 * MINUTE);
    expect([entriesOf(timeline, "deleted").map(({ cause }) => cause), entriesOf(timeline, "evicted")]).toEqual([
      ["Empty"],
      [],
    ]);
  });
});

describe("a pool that grows by one pod every two minutes", () => {
  const daemonSet = apply(workload("agent", 1, { kind: "DaemonSet", cpu: "600m", memory: "500Mi" }));
  const steps = Array.from({ length: 12 }, (_, at) => scale("web", 11 + at, HOUR + 2 * at * MINUTE));

  it("buys the smallest nodes for pods that each need their own", () => {
    const web = apply(workload("web", 10, { memory: "2Gi", ...apart("web", HOSTNAME) }));
    const launches = entriesOf(run(emptyWorld(), [daemonSet, web, ...steps], { forMs: 2 * HOUR }), "launched");
    expect(new Set(launches.map(({ claim }) => claim.status.capacity.cpu))).toEqual(new Set(["2"]));
  });

  it("gets its nodes when an overlay makes them free", () => {
    const market = marketFrom({ sizes: /^Standard_D(8|16)ds_v5$/ });
    const overlays = [
      { metadata: { name: "free" }, spec: { requirements: [expression(SIZE, "In", "Standard_D8ds_v5")], price: "0" } },
    ];
    const free = { type: "apply", lists: { overlays }, afterMs: HOUR + 7 * MINUTE };
    const { world } = run(emptyWorld({ market }), [apply(workload("web", 10, { cpu: "7" })), ...steps, free], {
      forMs: 2 * HOUR,
    });
    expect(unbound(world)).toEqual([]);
  });
});

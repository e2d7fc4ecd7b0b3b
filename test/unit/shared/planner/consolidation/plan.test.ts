import { describe, expect, it } from "vitest";
import { Annotation, Label } from "../../../../../shared/api/names.ts";
import { DEFAULT_POLICY } from "../../../../../shared/model/policy.ts";
import { reviewMoves, withMove } from "../../../../../shared/planner/consolidation/recent-moves.ts";
import { repack } from "../../../../../shared/planner/consolidation/repack.ts";
import { planDrain } from "../../../../../shared/planner/drain.ts";
import { MINUTE, timestamp } from "../../../../../shared/util/clock.ts";
import { namesOf } from "../../../../support/fleet.ts";
import { D_SERIES, instanceTypesOf, MemoryCluster, NOW, ON_DEMAND } from "../../../../support/memory-cluster.ts";
import { requirement } from "../../../../support/objects.ts";

const sizeOf = ({ instanceType, capacityType }) =>
  instanceType.name.replace("Standard_", "") + (capacityType === "spot" ? " spot" : "");

/** Each move as `cause: claims -> replacements`. */
const movesOf = ({ moves }) =>
  moves.map(({ cause, claims, replacements }) =>
    `${cause}: ${namesOf(claims)} -> ${replacements.map(sizeOf).sort()}`.trim(),
  );

const keptOf = ({ kept }, name) => kept.get(name).map(({ reason, message }) => `${reason}: ${message}`);

const valuesOf = ({ claim }, key) =>
  claim.spec.requirements.filter((each) => each.key === key).flatMap(({ values }) => values);

/** A node of 16 cores with two pods that fit one of 2. */
function oversized(poolSpec = {}, podSpec = {}) {
  const cluster = new MemoryCluster(poolSpec);
  const { claim, node } = cluster.addNode("big", "D16s_v5", [["web", 2, 0.5, podSpec]]);
  return Object.assign(cluster, { claim, node });
}

/** Nodes of 4 cores called n0, n1 and so on, each with so many pods of half a core. */
function fleet(podsOnEach, poolSpec = {}) {
  const cluster = new MemoryCluster(poolSpec);
  for (const [at, pods] of podsOnEach.entries()) cluster.addNode(`n${at}`, "D4s_v5", [["web", pods, 0.5]]);
  return cluster;
}

const budgets = (...all) => ({ disruption: { budgets: all } });

describe("moves", () => {
  it("removes empty nodes, each in a move of its own", () => {
    expect(movesOf(fleet([0, 7, 0]).plan())).toEqual(["Empty: n0 ->", "Empty: n2 ->"]);
  });

  it("deletes the node with the fewest pods when they fit on the others", () => {
    const plan = fleet([5, 2, 6]).plan();
    expect(movesOf(plan)).toEqual(["Underutilized: n1 ->"]);
    expect(plan.moves[0]).toMatchObject({
      hourlySaving: 0.192,
      message: expect.stringMatching(/^moving 2 pods from 1 node to . existing/),
    });
  });

  it.each([
    ["is to go", {}, []],
    ["a budget keeps", budgets({ nodes: "0", reasons: ["Empty"] }), ["Underutilized: n0 ->"]],
  ])(
    "counts on the room of an empty node only if it stays, also in a search of other nodes: one that %s",
    (_, spec, moves) => {
      expect(movesOf(fleet([5, 0], spec).plan({ only: new Set(["n0"]) }))).toEqual(moves);
    },
  );

  it("replaces a node with a cheaper one", () => {
    const plan = oversized().plan();
    expect(movesOf(plan)).toEqual(["Underutilized: big -> D2s_v5"]);
    expect(plan.moves[0]).toMatchObject({ hourlySaving: 0.672, workloadsDown: ["default/ReplicaSet/web"] });
  });

  it("merges nodes of which none could go alone", () => {
    const cluster = new MemoryCluster({
      requirements: [ON_DEMAND, requirement(Label.instanceType, "Standard_D4s_v5", "Standard_D8s_v5")],
    });
    for (const name of ["a", "b", "c"]) cluster.addNode(name, "D4s_v5", [["web", 1, 2.5]]);
    expect(movesOf(cluster.plan())).toEqual(["Underutilized: a,b,c -> D8s_v5"]);
  });

  it("splits a node that is a little more than half used", () => {
    const cluster = new MemoryCluster();
    cluster.addNode("big", "D64s_v5", [["web", 5, 7]]);
    const [move] = cluster.plan().moves;
    expect(move.replacements.length).toBeGreaterThan(1);
    expect(move.hourlySaving).toBe(1.152);
  });

  it("returns even a full node to spot, with a claim that cannot fall back on on-demand", () => {
    const plan = fleet([7], { requirements: [D_SERIES] }).plan();
    expect(movesOf(plan)).toEqual(["Underutilized: n0 -> D4s_v5 spot"]);
    expect(valuesOf(plan.moves[0].replacements[0], Label.capacityType)).toEqual(["spot"]);
  });

  it.each([
    [true, ["Underutilized: big -> D2s_v5 spot"]],
    [false, []],
  ])("replaces spot with spot when that is %s", (spotToSpot, moves) => {
    const cluster = new MemoryCluster({ requirements: [D_SERIES, requirement(Label.capacityType, "spot")] });
    cluster.addNode("big", "D16s_v5", [["web", 2, 0.5]], { capacityType: "spot" });
    expect(movesOf(cluster.plan({ thresholds: { ...DEFAULT_POLICY, spotToSpot } }))).toEqual(moves);
  });

  it("lists the sizes that minValues asks for, and counts the saving at the most expensive", () => {
    const [move] = oversized({ requirements: [ON_DEMAND, { ...D_SERIES, minValues: 3 }] }).plan().moves;
    expect(valuesOf(move.replacements[0], Label.instanceType)).toEqual([
      "Standard_D2s_v5",
      "Standard_D4s_v5",
      "Standard_D8s_v5",
    ]);
    expect(move.hourlySaving).toBe(0.384);
    const tooMany = oversized({ requirements: [ON_DEMAND, { ...D_SERIES, minValues: 4 }] }).plan();
    expect(keptOf(tooMany, "big")).toEqual([expect.stringMatching(/^Price: Can't replace with a cheaper node/)]);
  });

  it("does not count on room that kube-scheduler would give to smaller pods first", () => {
    const cluster = new MemoryCluster({
      requirements: [ON_DEMAND, requirement(Label.instanceType, "Standard_D4s_v5")],
    });
    const pinned = { metadata: { annotations: { [Annotation.doNotDisrupt]: "true" } } };
    // 3 and 2 cores are free. The pods fit as 1.5 + 1.5 and 2, but the one of 2 comes first and takes the emptier node.
    cluster.addNode("three", "D4s_v5", [["fixed", 1, 0.8, pinned]]);
    cluster.addNode("two", "D4s_v5", [["fixed", 1, 1.8, pinned]]);
    cluster.addNode("old", "D8s_v5", [
      ["large", 1, 2],
      ["small", 2, 1.5],
    ]);
    const thresholds = { ...DEFAULT_POLICY, downtimeCost: 0 };
    expect(movesOf(cluster.plan({ thresholds }))).toEqual(["Underutilized: old -> D4s_v5"]);
  });

  it("gives the room of one node to only one pool's move", () => {
    const cluster = new MemoryCluster({
      requirements: [ON_DEMAND, requirement(Label.instanceType, "Standard_D4s_v5")],
    });
    const other = cluster.addPool("other", { requirements: cluster.pool.spec.template.spec.requirements });
    const fixed = cluster.addPool("static", { replicas: 1 });
    cluster.addNode("a", "D4s_v5", [["web", 4, 0.6]]);
    cluster.addNode("b", "D4s_v5", [["web", 4, 0.6]], { pool: other });
    cluster.addNode("c", "D4s_v5", [["web", 2, 0.6]], { pool: fixed });
    expect(movesOf(cluster.plan())).toEqual(["Underutilized: a ->"]);
  });
});

it("drains the pods that are tied to a zone first, and then the largest", () => {
  const cluster = new MemoryCluster();
  const topologySpreadConstraints = [{ maxSkew: 1, topologyKey: Label.zone, whenUnsatisfiable: "DoNotSchedule" }];
  cluster.addNode("n0", "D8s_v5", [
    ["small", 1, 0.5],
    ["large", 1, 2],
    ["tied", 1, 0.1, { topologySpreadConstraints }],
  ]);
  const { evict } = planDrain(cluster.lists.pods, NOW, undefined);
  expect(evict.map(({ metadata }) => metadata.labels.app)).toEqual(["tied", "large", "small"]);
});

describe("thresholds", () => {
  it("leaves ten nodes alone that are 90% requested, though nine would hold their pods", () => {
    const cluster = new MemoryCluster({ requirements: [ON_DEMAND] });
    for (let at = 0; at < 10; at++) cluster.addNode(`n${at}`, "D4s_v5", [["web", 18, 0.192]]);
    const plan = cluster.plan();
    expect(plan.moves).toEqual([]);
    expect(keptOf(plan, "n3")).toEqual([expect.stringMatching(/^Full: .*; 90% of its cpu is requested$/)]);
    expect(cluster.plan({ thresholds: { ...DEFAULT_POLICY, fullPercent: 95 } }).moves).toHaveLength(1);
  });

  it("simulates nothing for full nodes whose pods no size holds for much less", () => {
    const plan = fleet([7, 7, 7]).plan();
    expect([plan.effort, keptOf(plan, "n1")]).toEqual([
      0,
      ["Full: Can't replace with a node that costs 30% less; 91% of its cpu is requested"],
    ]);
  });

  it("replaces a full node whose kind is far too expensive", () => {
    const cluster = new MemoryCluster({ requirements: [ON_DEMAND] });
    cluster.addNode("costly", "L8s_v3", [["web", 7, 1]]);
    expect(cluster.plan().moves[0].hourlySaving).toBeGreaterThan(0.3);
  });

  describe("judges full nodes of the wrong shape together", () => {
    function wrongShape(spec = {}) {
      const sizes = requirement(Label.instanceType, "Standard_F4s_v2", "Standard_E4s_v5");
      const cluster = new MemoryCluster({ requirements: [ON_DEMAND, sizes], ...spec });
      for (const name of "abcd") cluster.addNode(name, "F4s_v2", [["app", 2, 0.4, { memory: "2350Mi" }]]);
      return cluster;
    }

    it("where none would save alone", () => {
      expect(movesOf(wrongShape().plan())).toEqual(["Underutilized: a,b,c,d -> E4s_v5"]);
    });

    it("also among many full nodes of the right shape", () => {
      const cluster = wrongShape();
      for (const name of "efghijkl") cluster.addNode(name, "E4s_v5", [["db", 1, 3, { memory: "25Gi" }]]);
      expect(movesOf(cluster.plan())).toEqual(["Underutilized: a,b,c,d -> E4s_v5"]);
    });

    it("and among many of the same size that suit their pods", () => {
      const cluster = wrongShape();
      for (const name of "efghijklmnop") cluster.addNode(name, "F4s_v2", [["web", 2, 1.7, { memory: "2350Mi" }]]);
      expect(movesOf(cluster.plan())).toEqual(["Underutilized: a,b,c,d -> E4s_v5"]);
    });

    it("but for one with a pod that can run nowhere else", () => {
      const cluster = wrongShape();
      const nodeSelector = { [Label.hostname]: "e" };
      cluster.addNode("e", "F4s_v2", [["tied", 2, 0.4, { memory: "2350Mi", nodeSelector }]]);
      expect(movesOf(cluster.plan())).toEqual(["Underutilized: a,b,c,d -> E4s_v5"]);
    });

    it("within the budget, which is named when it is too small", () => {
      const plan = (nodes) => wrongShape(budgets({ nodes })).plan();
      expect(plan("3").moves.map(({ claims }) => claims.length)).toEqual([3]);
      expect(keptOf(plan("1"), "a")).toEqual([expect.stringMatching(/^Budget: removing it with 3 others would save/)]);
    });
  });

  it("does not take a workload's only pod down for a few cents, but does move one of two", () => {
    const cluster = new MemoryCluster({ requirements: [ON_DEMAND] });
    cluster.addNode("lone", "D2ds_v5", [["web", 1, 1]]);
    expect(keptOf(cluster.plan(), "lone")).toEqual([
      "Price: would save $0.024 an hour, less than the $0.051 an hour that evicting 1 pod, which leaves default/ReplicaSet/web with none running, must save",
    ]);
    cluster.addNode("twin", "D2as_v5", [["web", 1, 1]]);
    expect(movesOf(cluster.plan())).toEqual(["Underutilized: lone -> D2as_v5"]);
  });

  it.each([
    [{ minSaving: 0.7 }, "$0.700 an hour that any move must save"],
    [{ minSavingPercent: 90 }, "$0.691 an hour that is 90% of the present price"],
    [{ evictionCost: 0.4, downtimeCost: 0 }, "$0.800 an hour that evicting 2 pods"],
  ])("obeys %j", (changed, rule) => {
    const plan = oversized().plan({ thresholds: { ...DEFAULT_POLICY, ...changed } });
    expect(keptOf(plan, "big")).toEqual([
      expect.stringContaining(`Price: would save $0.672 an hour, less than the ${rule}`),
    ]);
  });

  it("lets Balanced take half off a node's price, but not a tenth", () => {
    const disruption = { consolidationPolicy: "Balanced" };
    const halved = new MemoryCluster({ disruption });
    halved.addNode("a", "D16s_v5", [["web", 1, 7]]);
    expect(movesOf(halved.plan())).toEqual(["Underutilized: a -> D8s_v5"]);
    const trimmed = (spec) => {
      const cluster = new MemoryCluster({ requirements: [ON_DEMAND], ...spec });
      cluster.addNode("a", "D32s_v5", [["web", 1, 20]]);
      return cluster.plan();
    };
    expect(trimmed({}).moves).toHaveLength(1);
    expect(keptOf(trimmed({ disruption }), "a")).toEqual([
      expect.stringMatching(/^Balanced: .* disrupting 100% of the NodePool$/),
    ]);
  });

  it("moves no pod without prices, and still removes an empty node", () => {
    const cluster = fleet([1, 1, 0]);
    cluster.instanceTypes = instanceTypesOf({ market: { prices: undefined } });
    const plan = cluster.plan();
    expect(movesOf(plan)).toEqual(["Empty: n2 ->"]);
    expect(plan.moves[0].hourlySaving).toBeUndefined();
    expect(keptOf(plan, "n0")).toEqual([expect.stringMatching(/^UnknownPrice/)]);
  });
});

describe("what keeps a node", () => {
  const protect = { annotations: { [Annotation.doNotDisrupt]: "true" } };
  const cases: [name: string, make: () => MemoryCluster, kept: RegExp][] = [
    ["a static pool", () => oversized({ replicas: 1 }), /^StaticNodePool: /],
    [
      "Never",
      () => oversized({ disruption: { consolidateAfter: "Never" } }),
      /^Disabled: NodePool "default" has consolidation disabled, as consolidateAfter is Never$/,
    ],
    [
      "WhenEmpty",
      () => oversized({ disruption: { consolidationPolicy: "WhenEmpty" } }),
      /^Policy: .*WhenEmpty, but node is not empty$/,
    ],
    [
      "a do-not-disrupt pod",
      () => oversized({}, { metadata: protect }),
      /^Blocked: pod default\/web-1 is do-not-disrupt$/,
    ],
    [
      "a pod without a controller",
      () => oversized({}, { metadata: { ownerReferences: [] } }),
      /^OwnerlessPod: pod default\/web-1 /,
    ],
    [
      "a pod that fits nowhere else",
      () => oversized({}, { nodeSelector: { [Label.hostname]: "big" } }),
      /^Unschedulable: Not all pods would schedule, default\/web-/,
    ],
    [
      "a budget for its reason",
      () => oversized(budgets({ nodes: "0", reasons: ["Underutilized"] })),
      /^Budget: removing it would save \$0.672 an hour, but /,
    ],
  ];
  it.each(cases)("%s", (_, make, kept) => {
    const plan = make().plan();
    expect(plan.moves).toEqual([]);
    expect(keptOf(plan, "big")[0]).toMatch(kept);
  });

  it("consolidateAfter, from the last pod event", () => {
    const cluster = oversized({ disruption: { consolidateAfter: "5m" } });
    cluster.claim.status.lastPodEventTime = timestamp(NOW - MINUTE);
    expect(keptOf(cluster.plan(), "big")).toEqual([
      expect.stringMatching(/^ConsolidateAfter: .* until 2026-03-02T12:04:00Z$/),
    ]);
    expect(cluster.plan({ now: NOW + 4 * MINUTE }).moves).toHaveLength(1);
  });

  it("a PDB, even with a terminationGracePeriod", () => {
    const cluster = oversized();
    cluster.claim.spec.terminationGracePeriod = "1h";
    cluster.addPdb("web", 0);
    expect(cluster.plan().kept.get("big")).toMatchObject([
      { reason: "Blocked", object: { kind: "PodDisruptionBudget", name: "default/web" } },
    ]);
  });

  it("not being Ready, even when empty", () => {
    const cluster = fleet([0, 0]);
    cluster.lists.nodes[0].status.conditions[0].status = "Unknown";
    expect(keptOf(cluster.plan(), "n0")).toEqual(["Blocked: node is not Ready"]);
  });

  it("a pending pod that fits on it, until kube-scheduler has had time to disagree", () => {
    const cluster = fleet([0]);
    cluster.addPods(undefined, "late", 1, 1);
    expect(keptOf(cluster.plan(), "n0")).toEqual([expect.stringMatching(/^Nominated: .*default\/late-1/)]);
    expect(movesOf(cluster.plan({ now: NOW + 6 * MINUTE }))).toEqual(["Empty: n0 ->"]);
  });

  it("but not a pending pod that fits nowhere", () => {
    const cluster = oversized();
    cluster.addPods(undefined, "huge", 1, 500);
    cluster.addPods(undefined, "large", 1, 30);
    expect(movesOf(cluster.plan())).toEqual(["Underutilized: big -> D2s_v5"]);
  });

  it("being a replacement whose pods are yet to come", () => {
    const cluster = fleet([1, 0, 7]);
    cluster.lists.claims[1].metadata.annotations = { [Annotation.replaces]: "n0" };
    expect(keptOf(cluster.plan(), "n1")).toEqual(["Nominated: is to take the pods of n0"]);
  });
});

describe("budgets", () => {
  it("count empty and underutilized nodes together", () => {
    const plan = fleet([0, 0, 0, 1, 1], budgets({ nodes: "2" })).plan();
    expect(movesOf(plan)).toEqual(["Empty: n0 ->", "Empty: n1 ->"]);
    expect(keptOf(plan, "n2")).toEqual([
      expect.stringMatching(/^Budget: .* no more nodes to be removed as Empty now$/),
    ]);
  });

  it("cut the final layout into steps, and name the nodes of the later ones", () => {
    const [move] = fleet([1, 1, 1, 4], budgets({ nodes: "1" })).plan().moves;
    expect([namesOf(move.claims), move.replacements, namesOf(move.later)]).toEqual([["n0"], [], ["n1", "n2"]]);
  });

  it("are named when a merge needs more nodes at once than they allow", () => {
    const requirements = [ON_DEMAND, requirement(Label.instanceType, "Standard_D4s_v5", "Standard_D8s_v5")];
    const cluster = new MemoryCluster({ requirements, ...budgets({ nodes: "2" }) });
    for (const name of ["a", "b", "c"]) cluster.addNode(name, "D4s_v5", [["web", 1, 2.5]]);
    expect(keptOf(cluster.plan(), "b")).toEqual([
      expect.stringMatching(/^Budget: removing it with 2 others .* allow only 2 nodes/),
    ]);
  });

  it("are joined by PDBs: nodes that would wait for one another go in turn", () => {
    const cluster = fleet([1, 1, 1, 4]);
    cluster.addPdb("web", 2);
    expect(movesOf(cluster.plan())).toEqual(["Underutilized: n0,n1 ->"]);
  });
});

describe("room for a DaemonSet", () => {
  function cramped(poolSpec, container = { resources: { requests: { cpu: "500m" } } }, cluster = fleet([7], poolSpec)) {
    const containers = [{ name: "app", ...container }];
    cluster.lists.daemonSets.push({
      metadata: { name: "agent", namespace: "default" },
      spec: { template: { spec: { containers } } },
    });
    const nodeSelectorTerms = [{ matchFields: [{ key: "metadata.name", operator: "In", values: ["n0"] }] }];
    cluster.addPods(undefined, "agent", 1, 0.5, {
      metadata: { ownerReferences: [{ kind: "DaemonSet", name: "agent" }] },
      affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
    });
    return cluster;
  }

  it("is made at a higher price, up to twice the present one", () => {
    const [move] = cramped().plan().moves;
    expect(move).toMatchObject({
      cause: "DaemonSetRoom",
      daemonSets: ["default/agent"],
      message: expect.stringMatching(/^DaemonSet default\/agent .*cpu/),
    });
    expect(move.replacements.reduce((sum, { hourlyPrice }) => sum + hourlyPrice, 0)).toBeGreaterThan(0.192);
  });

  const asking = (requests) => ({ resources: { requests } });
  it.each([
    ["under Never", { disruption: { consolidateAfter: "Never" } }, undefined, /^Disabled/],
    ["under WhenEmpty", { disruption: { consolidationPolicy: "WhenEmpty" } }, undefined, /^Policy/],
    ["with no budget for consolidation", budgets({ nodes: "0", reasons: ["Underutilized"] }), undefined, /^Budget/],
    [
      "for 50 cores",
      {},
      asking({ cpu: "50" }),
      /^Price: DaemonSet .* \$3.072 an hour, more than twice the present \$0.192/,
    ],
    ["for more than any size has", {}, asking({ cpu: "500" }), /^Unschedulable: DaemonSet/],
    ["for a device that no size has", {}, asking({ "example.com/fpga": "1" }), /^Unschedulable: .* would not help/],
  ])("is not made %s", (_, poolSpec, container, kept) => {
    const plan = cramped(poolSpec, container).plan();
    expect([plan.moves, keptOf(plan, "n0")]).toEqual([[], [expect.stringMatching(kept)]]);
  });

  it("is not made for a host port that another DaemonSet has, which leaves the node to be consolidated as usual", () => {
    const container = { ports: [{ hostPort: 9100 }] };
    const movesWith = (pods) => {
      const cluster = cramped({}, container, fleet([pods]));
      const spec = { containers: [{ name: "app", ...container }] };
      cluster.lists.daemonSets.push({
        metadata: { name: "rival", namespace: "default" },
        spec: { template: { spec } },
      });
      const metadata = { ownerReferences: [{ kind: "DaemonSet", name: "rival" }] };
      cluster.addPods("n0", "rival", 1, 0, { ...spec, metadata });
      return movesOf(cluster.plan());
    };
    expect([movesWith(7), movesWith(2)]).toEqual([[], ["Underutilized: n0 -> D2s_v5"]]);
  });

  it("is not made again at once when the node that was bought for it has none either", () => {
    const cluster = cramped();
    const [move] = cluster.plan().moves;
    const state = cluster.state();
    // As if n0 were what an earlier move had bought.
    const replacements = [state.claim("n0")];
    cluster.remember(
      withMove({ moves: [], holds: {} }, { ...move, claims: [] }, { state, replacements, startedAt: NOW }),
    );
    const after = cluster.state();
    const input = { state: after, offerings: cluster.offerings, now: NOW, backoffMs: MINUTE };
    cluster.remember(reviewMoves(after.pools.get("default"), input).recent);
    expect(keptOf(cluster.plan(), "n0")).toEqual([
      expect.stringMatching(/^BackingOff: the lack of room for default\/agent /),
    ]);
    expect(cluster.plan({ now: NOW + 2 * MINUTE }).moves).toHaveLength(1);
  });

  it("waits for the budget for drift, and names the DaemonSet meanwhile", () => {
    const plan = cramped(budgets({ nodes: "0", reasons: ["Drifted"] })).plan();
    expect(keptOf(plan, "n0")).toEqual([
      expect.stringMatching(/^Budget: DaemonSet default\/agent .*, but the budgets/),
    ]);
  });
});

describe("repack", () => {
  it("prices a pool's pods on new nodes, whatever blocks them", () => {
    const cluster = oversized({ replicas: 1 }, { metadata: { ownerReferences: [] } });
    expect(repack(cluster.state(), cluster.offerings, cluster.pool)).toMatchObject({
      hourlyPrice: 0.768,
      achievableHourlyPrice: 0.096,
    });
  });

  it("promises nothing when a pod would fit on no new node", () => {
    const cluster = oversized({}, { nodeSelector: { [Label.hostname]: "big" } });
    expect(repack(cluster.state(), cluster.offerings, cluster.pool)).toMatchObject({
      hourlyPrice: 0.768,
      achievableHourlyPrice: undefined,
    });
  });
});

it("buys no replacement while a node that is leaving keeps the pool above its limits", () => {
  const planWith = (limits) => {
    const cluster = oversized({ limits });
    cluster.addNode("old", "D4s_v5", []).claim.metadata.deletionTimestamp = timestamp(NOW);
    return cluster.plan();
  };
  expect(movesOf(planWith({ nodes: 2 }))).toEqual(["Underutilized: big -> D2s_v5"]);
  expect(keptOf(planWith({ nodes: 1 }), "big")).toEqual([
    expect.stringContaining("above its limit of 1 node until the removal of old"),
  ]);
});

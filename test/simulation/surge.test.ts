// A single replica that has opted in to surge-before-evict, through every way in which its node can be removed.
import { describe, expect, it } from "vitest";
import { Annotation } from "../../shared/api/names.ts";
import { keyOf } from "../../shared/api/objects.ts";
import { whyClaim } from "../../shared/explain/why/node.ts";
import { whyWorkload } from "../../shared/explain/why/workload.ts";
import { surgeMarkOf, whyNoSurge } from "../../shared/model/surge.ts";
import { decide } from "../../shared/planner/decide.ts";
import { DAY, HOUR, MINUTE, SECOND } from "../../shared/util/clock.ts";
import { merged } from "../../shared/util/json.ts";
import { requirement } from "../support/objects.ts";
import { apply, applyDeployment, entriesOf, pdb, podsOf, pool, run, workload, worldWithFeatures } from "./scenario.ts";

const OPT_IN = { metadata: { annotations: { [Annotation.surge]: "true" } } };
const ONE_MUST_STAY = pdb("web", { minAvailable: 1 });

function general({ sizes = ["D8s_v5"], template = {}, ...spec } = {}) {
  const requirements = [
    requirement("karpenter.sh/capacity-type", "on-demand"),
    requirement("node.kubernetes.io/instance-type", ...sizes.map((size) => `Standard_${size}`)),
  ];
  return pool("general", { ...spec, template: { requirements, ...template } });
}

/** The Deployment `web` with one replica, at rest on one node. */
function serving({
  deployment = OPT_IN,
  nodePool = general(),
  others = [ONE_MUST_STAY],
  lists = {},
  policy = {},
} = {}) {
  const events = [
    { type: "apply", lists, afterMs: 0 },
    ...applyDeployment(merged(workload("web", 1), deployment)),
    ...others.map((each) => apply(each)),
  ];
  return run(worldWithFeatures({ pools: [nodePool], policy }), events, { forMs: HOUR }).world;
}

const roll = (spec = {}) => apply(general({ ...spec, labels: { v: "2" } }));
const consolidation = apply(general({ sizes: ["D2s_v5", "D8s_v5"] }));
const deletion = ({ state }) => ({ type: "delete", kind: "claims", name: keyOf(state.claims[0]), afterMs: 0 });
const neverReady = (forMs) => ({ type: "breakPods", workload: "default/web", forMs, afterMs: 0 });

function outcomeOf(world, events, forMs = HOUR) {
  const timeline = run(world, events, { forMs });
  const { state } = timeline.world;
  const outcome = {
    fewestReady: timeline.workloads.get("Deployment default/web").ready.fewest,
    pods: podsOf(timeline.world, "web").length,
    nodes: state.claims.length,
    hasMoved: podsOf(timeline.world, "web")[0].spec.nodeName !== podsOf(world, "web")[0].spec.nodeName,
    evicted: entriesOf(timeline, "evicted", "forced", "lost").length,
    stillSurging: [...state.replicaSets.values()].filter((each) => surgeMarkOf(each) && each.spec.replicas).length,
    taints: [...state.nodes.values()].flatMap(({ spec }) => spec.taints ?? []).length,
  };
  return { timeline, outcome };
}

const MOVED = { fewestReady: 1, pods: 1, nodes: 1, hasMoved: true, evicted: 0, stillSurging: 0, taints: 0 };
const STAYED = { ...MOVED, hasMoved: false };
const EVICTED = { ...MOVED, fewestReady: 0, evicted: 1 };

const REMOVALS = [
  ["a roll", {}, () => roll()],
  ["a consolidation", {}, () => consolidation],
  ["a roll of a NodePool with replicas", { replicas: 1 }, () => roll({ replicas: 1 })],
  ["the deletion of its NodeClaim", {}, deletion],
];

describe.each(REMOVALS)("through %s, one replica under minAvailable: 1", (name, spec, removal) => {
  const world = serving({ nodePool: general(spec) });

  it("always has a Ready pod, takes one new node, and leaves its Deployment as it is", () => {
    const { timeline, outcome } = outcomeOf(world, [removal(world)]);
    expect(outcome).toEqual(MOVED);
    expect([entriesOf(timeline, "launched").length, entriesOf(timeline, "bound").length]).toEqual([1, 1]);
    expect(timeline.world.state.lists.deployments).toEqual(world.state.lists.deployments);
  });

  it.each([
    ["turns Ready", []],
    // The writes that call a surge off are the same for every removal.
    ...(name === "a roll" ? [["turns Ready only at the second try", [neverReady(15 * MINUTE)]]] : []),
  ])("has one whichever write is the controller's last, if its successor %s", (_, faults) => {
    const crashing = (afterWrites, downMs) => {
      const crash = { type: "restartController", afterMs: 0, afterWrites, downMs };
      return outcomeOf(world, [crash, ...faults, removal(world)]);
    };
    let afterWrites = 1;
    for (; ; afterWrites++) {
      // One that does not come back, as after an uninstall, leaves the rest to the Deployment controller.
      const stopped = crashing(afterWrites, DAY);
      if (stopped.timeline.world.memory.plannedAt < world.now + DAY) break;
      const pods = stopped.outcome.hasMoved ? 1 : expect.toBeOneOf([1, 2]);
      expect(stopped.outcome, `stopped after ${afterWrites}`).toMatchObject({ fewestReady: 1, evicted: 0, pods });
      expect(crashing(afterWrites, 40 * SECOND).outcome, `restarted after ${afterWrites}`).toEqual(MOVED);
    }
    expect(afterWrites).toBeGreaterThan(8);
  });
});

describe("a successor that never turns Ready", () => {
  it.each([
    ["a roll", roll()],
    ["a consolidation", consolidation],
  ])("calls %s off, and is tried again ever more rarely", (_, removal) => {
    const world = serving();
    const { timeline, outcome } = outcomeOf(world, [neverReady(), removal], 20 * HOUR);
    expect(outcome).toEqual(STAYED);
    const tries = entriesOf(timeline, "event").filter(({ reason }) => reason === "SurgeFailed");
    expect(tries.length).toBeGreaterThan(2);
    expect(tries.length).toBeLessThan(9);
  });

  it("is what why says that the node waits for", () => {
    const world = serving();
    const [pod] = podsOf(world, "web");
    const later = run(world, [neverReady(), roll()], { forMs: 6 * MINUTE }).world;
    const [{ message }] = whyClaim(later, later.state.claim(keyOf(world.state.claims[0]))).reasons;
    expect(message).toBe(`it is removed once a successor is Ready for ${keyOf(pod)}`);
  });

  it("is given the Deployment's progressDeadlineSeconds, and is then named as the blocker", () => {
    const world = serving({ deployment: { ...OPT_IN, spec: { progressDeadlineSeconds: 60 } } });
    const { timeline, outcome } = outcomeOf(world, [neverReady(), roll()], 9 * MINUTE);
    expect(outcome).toEqual(STAYED);
    const [{ blockers }] = decide(timeline.world, []).nodes.values();
    expect(blockers).toMatchObject([{ message: expect.stringContaining("got no Ready successor in time") }]);
  });

  describe.each([
    ["a roll", () => roll()],
    ["the deletion of its NodeClaim", deletion],
  ])("keeps the old pod through %s", (_, removal) => {
    const [afterMs, world] = [5 * MINUTE, serving({ others: [] })];
    const paused = merged(world.state.lists.deployments[0], { spec: { paused: true } });

    it.each([
      ["paused", { type: "apply", lists: { deployments: [paused] }, afterMs }],
      ["scaled up", { type: "scale", workload: "default/web", replicas: 2, afterMs }],
    ])("though its Deployment is %s in the meantime", (_, change) => {
      const { timeline, outcome } = outcomeOf(world, [neverReady(), removal(world), change], 18 * MINUTE);
      expect(entriesOf(timeline, "event").map(({ reason }) => reason)).toContain("SurgeFailed");
      expect(outcome.fewestReady).toBe(1);
      expect(podsOf(timeline.world, "web").map(keyOf)).toContain(keyOf(podsOf(world, "web")[0]));
    });
  });

  it("does not hold a roll past a terminationGracePeriod", () => {
    const spec = { template: { terminationGracePeriod: "30m" } };
    const { timeline, outcome } = outcomeOf(serving({ nodePool: general(spec) }), [neverReady(), roll(spec)]);
    expect([outcome.hasMoved, entriesOf(timeline, "forced").length]).toEqual([true, 1]);
  });
});

describe("in a roll", () => {
  const spec = (patch) => ({ deployment: { ...OPT_IN, spec: patch } });
  const rolling = (maxSurge, maxUnavailable) => spec({ strategy: { rollingUpdate: { maxSurge, maxUnavailable } } });
  const mounting = (mode) => ({
    ...spec({ template: { spec: { volumes: [{ name: "data", persistentVolumeClaim: { claimName: "data" } }] } } }),
    lists: { volumeClaims: [{ metadata: { name: "data", namespace: "default" }, spec: { accessModes: [mode] } }] },
  });
  const byPool = merged(general(), OPT_IN);

  it.each([
    ["a Deployment opts in on its pod template", MOVED, { deployment: { spec: { template: OPT_IN } } }],
    ["one opts in with True", MOVED, { deployment: { metadata: { annotations: { [Annotation.surge]: "True" } } } }],
    ["a NodePool opts in for its own", MOVED, { deployment: {}, nodePool: byPool }],
    ["maxUnavailable: 50% rounds down to none", MOVED, rolling(1, "50%")],
    ["a ReadWriteMany volume is no obstacle", MOVED, mounting("ReadWriteMany")],
    ["a Deployment that has not opted in is evicted", EVICTED, { deployment: {} }],
    [
      "so is one that opts out of its NodePool's choice",
      EVICTED,
      { deployment: { metadata: { annotations: { [Annotation.surge]: "false" } } }, nodePool: byPool },
    ],
    ["so is any, without the controller's setting", EVICTED, { policy: { surgeBeforeEvict: false } }],
    ["so is one with the strategy Recreate", EVICTED, spec({ strategy: { type: "Recreate" } })],
    ["so is one with a ReadWriteOnce disk", EVICTED, mounting("ReadWriteOnce")],
    ["so is a paused one", EVICTED, spec({ paused: true })],
    ["so is one with maxUnavailable: 1", EVICTED, rolling(1, 1)],
    ["so is one with maxSurge: 0", EVICTED, rolling("0%", "25%")],
  ])("%s", (_, expected, options) => {
    expect(outcomeOf(serving({ others: [], ...options }), [roll()]).outcome).toEqual(expected);
  });

  it.each([
    [
      "do-not-disrupt",
      spec({ template: { metadata: { annotations: { [Annotation.doNotDisrupt]: "true" } } } }),
      /is do-not/,
    ],
    ["a PDB that one more pod would not satisfy", { others: [pdb("web", { minAvailable: 2 })] }, /not satisfy PDB/],
    ["a PDB, where it cannot surge", spec({ strategy: { type: "Recreate" } }), /cannot surge, because .* Recreate/],
  ])("a pod is still kept by %s", (_, options, message) => {
    const { timeline, outcome } = outcomeOf(serving(options), [roll()]);
    expect(outcome).toEqual(STAYED);
    const [{ blockers }] = decide(timeline.world, []).nodes.values();
    expect(blockers).toMatchObject([{ message: expect.stringMatching(message) }]);
  });

  it("why says that the pod will move, and how", () => {
    const { world } = run(serving(), [roll()], { forMs: 10 * SECOND });
    const { state, reasons } = whyWorkload(world, { kind: "Deployment", name: "default/web" }, []);
    const message = `Drifted: its pod leaves ${podsOf(world, "web")[0].spec.nodeName} once a successor is Ready`;
    expect([state, reasons.filter(({ reason }) => /Surge|Staying|Next/.test(reason))]).toMatchObject([
      "running",
      [{ reason: "Surge", message }],
    ]);
  });

  it("a pod that is not Ready is told that this is why it cannot surge", () => {
    const { state } = serving();
    const pods = state.pods.map((pod) => merged(pod, { status: { conditions: [{ type: "Ready", status: "False" }] } }));
    expect(whyNoSurge(state.with({ pods }), pods[0])).toMatch(/cannot surge, because it is not Ready$/);
  });

  describe("that is paused after its replacement was launched", () => {
    const world = serving();
    const optedOut = merged(world.state.lists.deployments[0], {
      metadata: { annotations: { [Annotation.surge]: "no" } },
    });
    const optOut = { type: "apply", lists: { deployments: [optedOut] }, afterMs: 20 * SECOND };

    it.each([
      [59 * MINUTE, 2],
      [65 * MINUTE, 1],
      [DAY, 1],
    ])("after %i ms has %i nodes, and has bought only one", (forMs, nodes) => {
      const { timeline, outcome } = outcomeOf(world, [roll(), optOut], forMs);
      expect(outcome).toMatchObject({ fewestReady: 1, hasMoved: false, pods: 1, nodes });
      expect(entriesOf(timeline, "launched")).toHaveLength(1);
    });

    it("the pod moves once the blocker is gone", () => {
      const optIn = { type: "apply", lists: { deployments: world.state.lists.deployments }, afterMs: 3 * HOUR };
      expect(outcomeOf(world, [roll(), optOut, optIn], 4 * HOUR).outcome).toEqual(MOVED);
    });
  });

  it("a surge starts again after `kubectl rollout undo` has copied its mark into the Deployment", () => {
    const { world } = run(serving(), [neverReady(), roll()], { forMs: 5 * MINUTE });
    const { deployments, replicaSets } = world.state.lists;
    const { template } = replicaSets.find(surgeMarkOf).spec;
    const state = world.state.with({ deployments: [merged(deployments[0], { spec: { template } })] });
    const writes = decide({ ...world, state }).actions.flatMap(({ writes }) => writes);
    const marks = writes.filter(({ kind }) => kind === "replicaSets").map(({ patch }) => surgeMarkOf(patch));
    expect(marks).toEqual([expect.toSatisfy((mark) => mark && mark !== surgeMarkOf({ spec: { template } }))]);
  });

  it("an autoscaler may add replicas at any moment", () => {
    const world = serving();
    for (let afterMs = 0; afterMs < 3 * MINUTE; afterMs += 5 * SECOND) {
      const { outcome } = outcomeOf(world, [roll(), { type: "scale", workload: "default/web", replicas: 3, afterMs }]);
      expect(outcome, `after ${afterMs} ms`).toMatchObject({
        fewestReady: 1,
        pods: 3,
        hasMoved: true,
        stillSurging: 0,
      });
    }
  });
});

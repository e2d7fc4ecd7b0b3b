import { describe, expect, it } from "vitest";
import { DEFAULT_POLICY } from "../../../../../shared/model/policy.ts";
import { EMPTY_MEMORY } from "../../../../../shared/model/world.ts";
import { podEventTime } from "../../../../../shared/planner/consolidation/timer.ts";
import { advanceValidations } from "../../../../../shared/planner/consolidation/validation.ts";
import { SECOND, timestamp } from "../../../../../shared/util/clock.ts";

const claim = (name, initializedAt = -1000 * SECOND, lastPodEventTime = undefined) => ({
  metadata: { name },
  status: {
    lastPodEventTime,
    conditions: [{ type: "Initialized", status: "True", lastTransitionTime: timestamp(initializedAt) }],
  },
});

/** Returns a function that reports a search, at so many seconds, that chose these claims. */
function searches(cause = "Underutilized", consolidateAfter = "0s") {
  const pool = { spec: { disruption: { consolidateAfter } } };
  let memory = EMPTY_MEMORY;
  return (seconds, claims, { later = [], kept = new Map(), isBusy = false } = {}) => {
    const plan = { moves: claims.length > 0 ? [{ cause, claims, later, pool, isBusy }] : [], kept };
    const result = advanceValidations({ memory, policy: DEFAULT_POLICY, now: seconds * SECOND }, plan);
    memory = { ...memory, validations: result.validations };
    return result;
  };
}

describe("validation", () => {
  const [a, b] = [claim("a"), claim("b")];

  it("holds a move until its newest node has waited", () => {
    const search = searches();
    expect(search(0, [a])).toMatchObject({ due: [], proposed: [{}], nextAt: 15_000 });
    expect(search(10, [a, b])).toMatchObject({ due: [], nextAt: 25_000 });
    expect(search(25, [a, b])).toMatchObject({ due: [{}], proposed: [], nextAt: Infinity });
  });

  it("starts again for a node that one search did not choose", () => {
    const search = searches();
    search(0, [a]);
    expect(search(5, []).rejected.map(({ name }) => name)).toEqual(["a"]);
    expect(search(15, [a])).toMatchObject({ due: [], nextAt: 30_000 });
  });

  it("waits for a young node to come of age, unless it is empty", () => {
    expect(searches()(0, [claim("young", 0)]).nextAt).toBe(60_000);
    expect(searches("Empty")(0, [claim("young", 0)]).nextAt).toBe(15_000);
  });

  it("holds a node that was chosen early until its consolidateAfter is over, also after another pod event", () => {
    const search = searches("Underutilized", "1m");
    const lastChangedAt = (seconds) => claim("a", undefined, timestamp(seconds * SECOND));
    expect(search(40, [lastChangedAt(0)]).nextAt).toBe(60_000);
    expect(search(60, [lastChangedAt(50)])).toMatchObject({ due: [], nextAt: 110_000 });
  });

  it("does not make a later step wait again", () => {
    const search = searches();
    search(0, [a], { later: [b] });
    search(15, [a], { later: [b] });
    search(20, [], { kept: new Map([["b", [{ reason: "Waiting" }]]]) });
    expect(search(25, [b]).due).toHaveLength(1);
  });

  it("lets the old nodes of a move go when new ones keep joining it", () => {
    const search = searches();
    const results = [0, 30, 60, 89, 90].map((seconds) => search(seconds, [a, claim(`new-${seconds}`)]));
    expect(results.map(({ overdue }) => overdue && [...overdue])).toEqual([
      undefined,
      undefined,
      undefined,
      undefined,
      ["a"],
    ]);
  });

  it("lets each node of a busy pool go once it has waited itself, and no sooner", () => {
    const search = searches();
    const results = [0, 14, 15].map((at) => search(at, [a, claim(`new-${at}`)], { later: [b], isBusy: true }));
    expect(results.map(({ overdue }) => overdue && [...overdue])).toEqual([undefined, undefined, ["a", "b"]]);
  });

  it("does not hurry a busy pool while an empty node, on which its pods would land, waits to go", () => {
    const moveOf = (cause, ...claims) => ({ cause, claims, pool: { spec: {} }, later: [], isBusy: true });
    const validations = new Map([["a", { cause: "Underutilized", dueAt: 0, isHeld: true }]]);
    const world = { memory: { validations }, policy: DEFAULT_POLICY, now: SECOND };
    const overdueOf = (...moves) => advanceValidations(world, { moves, kept: new Map() }).overdue;
    expect(overdueOf(moveOf("Underutilized", a, b))).toEqual(new Set(["a"]));
    expect(overdueOf(moveOf("Empty", claim("e")), moveOf("Underutilized", a, b))).toBeUndefined();
  });

  it("does not hurry a calm pool for a busy one", () => {
    const moveOf = (first, isBusy) => ({
      ...{ cause: "Underutilized", pool: { spec: {} }, later: [], isBusy },
      claims: [first, claim(`new-${isBusy}`)],
    });
    const validations = new Map(["a", "b"].map((name) => [name, { cause: "Underutilized", dueAt: 0, isHeld: true }]));
    const world = { memory: { validations }, policy: DEFAULT_POLICY, now: SECOND };
    const { overdue } = advanceValidations(world, { moves: [moveOf(a, true), moveOf(b, false)], kept: new Map() });
    expect([...overdue]).toEqual(["a"]);
  });
});

describe("podEventTime", () => {
  const pod = (nodeName, metadata = {}) => ({
    metadata: { uid: "1", creationTimestamp: timestamp(1000), ...metadata },
    spec: { nodeName },
  });
  const [bound, terminating] = [pod("n"), pod("n", { deletionTimestamp: timestamp(5000) })];
  it.each([
    ["a binding", bound, pod(), 9000],
    ["the start of termination", terminating, bound, 9000],
    ["a pod that finishes", undefined, bound, 9000],
    ["a pod that was there before a restart", bound, undefined, 1000],
    ["the end of termination", undefined, terminating, undefined],
    ["another change", bound, bound, undefined],
    ["a pod without a node", pod(), undefined, undefined],
    ["a DaemonSet's pod", pod("n", { ownerReferences: [{ kind: "DaemonSet" }] }), pod(), undefined],
  ])("of %s", (_, after, before, want) => expect(podEventTime(after, before, 9000)).toBe(want));
});

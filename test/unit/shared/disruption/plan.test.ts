import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { sortMembers } from "../../../../controller/nodepool/members.ts";
import { planRoll } from "../../../../controller/nodepool/roll-plan.ts";
import { Annotation } from "../../../../shared/api/names.ts";
import { claimAt, NOW } from "../../../support/claims.ts";

const current = (name, mark?) =>
  claimAt(name, "Initialized", { annotations: mark && { [Annotation.replacementAttempted]: mark } });
const drifted = (name, mark?, driftedMinutes = 5) =>
  claimAt(name, "Initialized", { driftedMinutes, annotations: mark && { [Annotation.replacementAttempted]: mark } });
const replacing = (old, reached, more = {}) =>
  claimAt(`new-${old}`, reached, {
    annotations: { [Annotation.replaces]: old, [Annotation.rollTarget]: "T" },
    ...more,
  });

/** The plan in names, without what is empty. */
function plan(claims, overrides = {}) {
  const input = { target: "T", allowed: 1, room: 99, hasReadyNode: () => true, overdueBefore: NOW - 15 * 60_000 };
  const { marks, discard, finish, candidates, starts, failed } = planRoll({
    ...input,
    members: sortMembers(claims),
    ...overrides,
  });
  const summary = {
    marks: marks.map(({ claim, target }) => `${claim.metadata.name}=${target}`),
    discard: discard.map(({ claim, cause }) => `${claim.metadata.name}: ${cause.reason}`),
    finish: finish.map(({ old }) => old.metadata.name),
    start: candidates.slice(0, starts).map(({ metadata }) => metadata.name),
    failed: failed.map(({ metadata }) => metadata.name),
  };
  return Object.fromEntries(Object.entries(summary).filter(([, names]) => names.length > 0));
}

describe("planRoll", () => {
  it.each([
    ["does nothing without drift", [current("a")], {}, {}],
    ["starts with the longest drifted", [drifted("a"), drifted("b", undefined, 9)], {}, { start: ["b"] }],
    [
      "starts as many as the budget allows",
      [drifted("a"), drifted("b"), drifted("c")],
      { allowed: 2 },
      { start: ["a", "b"] },
    ],
    ["starts none on a budget of zero", [drifted("a")], { allowed: 0 }, {}],
    ["starts none at the node limit", [drifted("a")], { room: 0 }, {}],
    [
      "leaves a drifted claim that is not yet a working node",
      [claimAt("a", "Launched", { driftedMinutes: 1 })],
      {},
      {},
    ],
    ["marks the old claim once its replacement exists", [drifted("a"), replacing("a", "")], {}, { marks: ["a=T"] }],
    [
      "counts a pending replacement against the budget",
      [drifted("a", "T"), replacing("a", "Registered"), drifted("b")],
      {},
      {},
    ],
    [
      "lets the old claim go when the new one works",
      [drifted("a", "T"), replacing("a", "Initialized")],
      {},
      { finish: ["a"] },
    ],
    [
      "keeps it while the new Node is not Ready",
      [drifted("a", "T"), replacing("a", "Initialized")],
      { hasReadyNode: () => false },
      {},
    ],
    [
      "halts when a replacement is being deleted",
      [drifted("a", "T"), replacing("a", "Launched", { deleting: true }), drifted("b")],
      { allowed: 5 },
      { failed: ["a"] },
    ],
    ["stays halted once it is gone", [drifted("a", "T"), drifted("b")], { allowed: 5 }, { failed: ["a"] }],
    ["tries again when the target changes", [drifted("a", "earlier")], {}, { marks: ["a=null"], start: ["a"] }],
    ["forgets a failure when the drift ends", [current("a", "T")], {}, { marks: ["a=null"] }],
    [
      "calls a replacement off when the drift ends",
      [current("a", "T"), replacing("a", "Initialized")],
      {},
      { marks: ["a=null"], discard: ["new-a: RollCalledOff"] },
    ],
    [
      "does not trade a node for one that is drifted too",
      [drifted("a", "T"), replacing("a", "Initialized", { driftedMinutes: 1 })],
      {},
      { discard: ["new-a: ReplacementDrifted"] },
    ],
    [
      "gives up on a replacement that never initializes",
      [drifted("a", "T"), replacing("a", "Registered", { ageMinutes: 16 })],
      {},
      { discard: ["new-a: ReplacementTimeout"] },
    ],
  ])("%s", (_, claims, overrides, want) => expect(plan(claims, overrides)).toEqual(want));

  it("counts a replacement as a replica once the old claim is on its way out", () => {
    const { replicas, pairs } = sortMembers([
      claimAt("a", "Initialized", { deleting: true }),
      replacing("a", "Initialized"),
    ]);
    expect([replicas.map(({ metadata }) => metadata.name), pairs]).toEqual([["new-a"], []]);
  });

  it("never goes beyond the budget, nor gives up a claim without a working replacement", () => {
    const member = fc.record({
      isDrifted: fc.boolean(),
      mark: fc.constantFrom(undefined, "T", "earlier"),
      replacement: fc.constantFrom(undefined, "", "Launched", "Registered", "Initialized"),
    });
    const property = fc.property(fc.array(member), fc.nat(5), (members, allowed) => {
      const claims = members.flatMap(({ isDrifted, mark, replacement }, at) => [
        (isDrifted ? drifted : current)(`${at}`, mark),
        ...(replacement === undefined ? [] : [replacing(`${at}`, replacement)]),
      ]);
      const { start = [], finish = [] } = plan(claims, { allowed });
      const pending = members.filter(({ replacement }) => replacement !== undefined).length;
      expect(start.length).toBeLessThanOrEqual(Math.max(allowed - pending, 0));
      for (const name of finish) expect(members[name]).toMatchObject({ isDrifted: true, replacement: "Initialized" });
    });
    fc.assert(property, { seed: 6 });
  });
});

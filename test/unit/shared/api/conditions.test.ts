import { describe, expect, it } from "vitest";
import { falseBecause, TRUE, withConditions } from "../../../../shared/api/conditions.ts";

const CREATED = "2026-01-01T00:00:00Z";
const at = (minute) => Date.parse(CREATED) + minute * 60_000;
const objectWith = (conditions, generation = 1) => ({
  metadata: { generation, creationTimestamp: CREATED },
  status: { conditions },
});
const set = (object, verdicts, minute = 1) => withConditions(object, verdicts, at(minute), ["A", "B"]);
const find = (conditions, type) => conditions.find((condition) => condition.type === type);

describe("withConditions", () => {
  it.each([
    ["all true", { A: TRUE, B: TRUE }, { status: "True", reason: "Ready", message: "" }],
    ["one not yet set", { A: TRUE }, { status: "Unknown", reason: "ReconcilingDependents", message: "B=Unknown" }],
    [
      "one false",
      { B: falseBecause("No", "no") },
      { status: "False", reason: "UnhealthyDependents", message: "B=False" },
    ],
    ["a false one that is no dependent", { A: TRUE, B: TRUE, C: falseBecause("No", "no") }, { status: "True" }],
  ])("derives Ready with %s", (_, verdicts, want) => {
    expect(find(set(objectWith([]), verdicts), "Ready")).toMatchObject(want);
  });

  it("dates a dependent that is not yet set from the object's creation", () => {
    expect(find(set(objectWith([]), {}), "A")).toMatchObject({ status: "Unknown", lastTransitionTime: CREATED });
  });

  it("gives back the same list when nothing changed", () => {
    const stored = set(objectWith([]), { A: TRUE, B: TRUE });
    expect(set(objectWith(stored), { A: TRUE, B: TRUE }, 9)).toEqual(stored);
  });

  it("does not count a verdict on an earlier generation", () => {
    const stored = set(objectWith([]), { A: TRUE, B: TRUE });
    expect(find(set(objectWith(stored, 2), { A: TRUE }), "Ready").status).toBe("Unknown");
  });

  it("removes a condition on null, and leaves it on undefined", () => {
    const stored = set(objectWith([]), { C: TRUE, D: TRUE });
    const types = set(objectWith(stored), { C: null, D: undefined }).map(({ type }) => type);
    expect(types).toEqual(["A", "B", "D", "Ready"]);
  });
});

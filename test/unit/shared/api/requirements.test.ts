import fc from "fast-check";
import { describe, expect, it } from "vitest";
import {
  allows,
  describeAllowed,
  disagreements,
  labelsOf,
  requirementsOf,
  unmetBy,
} from "../../../../shared/api/requirements.ts";

/** `In a b; Gt 4` as requirements on the label `key`. */
const on = (written, key = "key") =>
  requirementsOf(
    written.split("; ").map((each) => {
      const [operator, ...values] = each.split(" ");
      return { key, operator, values };
    }),
  );

describe("requirements on one key", () => {
  it.each([
    ["In a b", "a or b"],
    ["In a b; In b c", "b"],
    ["In a b; NotIn a", "b"],
    ["In a; In b", "absent"],
    ["NotIn a; NotIn b", "not a or b"],
    ["Exists", "present"],
    ["Exists; DoesNotExist", "absent"],
    ["Gt 4; Lt 9", "at least 5, at most 8"],
    ["Gte 4; Gte 2; Lte 9; Lte 12", "at least 4, at most 9"],
    ["Gt 4; Lt 5", "absent"],
    ["Gt 4; In 4 5 x 5.5", "5"],
    ["Gt 4; NotIn 2 8", "at least 5, not 8"],
    ["Gt 9223372036854775806", "at least 9223372036854775807"],
    ["Gt four", "absent"],
    ["Like 4", "absent"],
  ])("%s allows: %s", (written, allowed) => {
    expect(describeAllowed(on(written).get("key"))).toBe(allowed);
  });

  it("together allow just what each allows", () => {
    const value = fc.constantFrom("0", "1", "2", "3", "x", "");
    const operator = fc.constantFrom("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Gte", "Lt", "Lte");
    const one = fc.record({ key: fc.constant("key"), operator, values: fc.array(fc.oneof(value, fc.string())) });
    const passes = (list, candidate) => allows(requirementsOf(list).get("key"), candidate);
    const property = fc.property(fc.array(one, { maxLength: 4 }), value, (list, candidate) => {
      expect(passes(list, candidate)).toBe(list.every((each) => passes([each], candidate)));
    });
    fc.assert(property, { seed: 1, numRuns: 2000 });
  });

  it.each([
    ["In a b", "In b c", true],
    ["In a", "In b", false],
    ["In a", "NotIn a", false],
    ["NotIn a", "NotIn b", true],
    ["NotIn a", "DoesNotExist", true],
    ["DoesNotExist", "DoesNotExist", true],
    ["Exists", "DoesNotExist", false],
    ["Gt 0", "DoesNotExist", false],
    ["Gt 4", "In 8", true],
    ["Gt 4", "Lt 5", false],
    ["Gt 4", "Lte 5", true],
  ])("%s and %s agree: %s", (a, b, agree) => {
    const keys = agree ? [] : ["key"];
    expect([disagreements(on(a), on(b)), disagreements(on(b), on(a))]).toEqual([keys, keys]);
  });
});

it("does not compare a key that only one side has", () => {
  expect(disagreements(on("In a", "one"), on("In b", "other"))).toEqual([]);
});

it.each([
  ["In a", { key: "a" }, true],
  ["In a", { key: "b" }, false],
  ["In a", {}, false],
  ["Exists", {}, false],
  ["Lt 4", {}, false],
  ["NotIn a", {}, true],
  ["DoesNotExist", {}, true],
  ["DoesNotExist", { key: "" }, false],
])("%s is met by the labels %j: %s", (written, labels, isMet) => {
  expect(unmetBy(labels, on(written))).toEqual(isMet ? [] : ["key"]);
});

it("rewrites aliases, and an empty zone", () => {
  const labels = {
    "beta.kubernetes.io/arch": "arm64",
    "beta.kubernetes.io/os": "linux",
    "beta.kubernetes.io/instance-type": "Standard_D2ps_v5",
    "failure-domain.beta.kubernetes.io/region": "westus2",
    "failure-domain.beta.kubernetes.io/zone": "0",
    "topology.disk.csi.azure.com/zone": "",
  };
  expect(labelsOf(requirementsOf([], labels))).toEqual({
    "kubernetes.io/arch": "arm64",
    "kubernetes.io/os": "linux",
    "node.kubernetes.io/instance-type": "Standard_D2ps_v5",
    "topology.kubernetes.io/region": "westus2",
    "topology.kubernetes.io/zone": "0",
  });
});

it.each(["In a b", "NotIn a", "Exists", "DoesNotExist"])("makes no label of %s", (written) => {
  expect(labelsOf(on(written))).toEqual({});
});

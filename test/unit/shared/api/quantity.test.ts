import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { formatQuantity, parseQuantity } from "../../../../shared/api/quantity.ts";

describe("parseQuantity", () => {
  it.each([
    ["4", 4],
    [4, 4],
    ["100m", 0.1],
    ["1900m", 1.9],
    ["5u", 0.000005],
    ["1.5Gi", 1_610_612_736],
    [".5Ki", 512],
    ["2k", 2000],
    ["1E", 1e18],
    ["1E3", 1000],
    ["12e-1", 1.2],
    ["-1M", -1_000_000],
    ["+1.", 1],
  ])("reads %j", (text, want) => expect(parseQuantity(text)).toBe(want));

  it.each(["", ".", "Gi", "1K", "1gi", "1GB", "1 Gi", "1e", "1e1.5", "1e999", "0x10", "Infinity", "1Gi "])(
    "refuses %j",
    (text) => expect(parseQuantity(text)).toBeUndefined(),
  );

  it("gives a finite number or nothing for any text", () => {
    const property = fc.property(fc.string({ unit: fc.constantFrom(..."0199.+-eEKMGikmn ") }), (text) => {
      expect(Number.isFinite(parseQuantity(text) ?? 0)).toBe(true);
    });
    fc.assert(property, { seed: 1, numRuns: 3000 });
  });
});

describe("formatQuantity", () => {
  it.each([
    [0, "binary", "0"],
    [4, "decimal", "4"],
    [1.9, "decimal", "1900m"],
    [0.1 + 0.2, "decimal", "300m"],
    [1.9999999, "decimal", "2"],
    [2048, "decimal", "2048"],
    [8 * 2 ** 30, "binary", "8Gi"],
    [1536 * 2 ** 20, "binary", "1536Mi"],
    [1000, "binary", "1000"],
  ])("writes %d in %s as %s", (value, format, want) => expect(formatQuantity(value, format)).toBe(want));

  it("writes what parseQuantity reads back", () => {
    const property = fc.property(fc.nat(), fc.nat(20), (amount, shift) => {
      expect(parseQuantity(formatQuantity(amount * 2 ** shift, "binary"))).toBe(amount * 2 ** shift);
      expect(parseQuantity(formatQuantity(amount / 1000))).toBe(amount / 1000);
    });
    fc.assert(property, { seed: 2 });
  });
});

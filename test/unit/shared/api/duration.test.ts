import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { parseDurationMs, parseDurationNs } from "../../../../shared/api/duration.ts";

describe("parseDurationNs", () => {
  it.each([
    ["0", 0n],
    ["-0", 0n],
    ["+5s", 5_000_000_000n],
    ["1h30m", 5_400_000_000_000n],
    ["30m1h30m", 7_200_000_000_000n],
    ["-1m30s", -90_000_000_000n],
    [".5s", 500_000_000n],
    ["1.s", 1_000_000_000n],
    ["1us1µs1μs", 3000n],
    ["1ms", 1_000_000n],
    ["0.9ns", 0n],
    ["0.3333333333333333333h", 1_200_000_000_000n],
    ["0.100000000000000000000000000h", 360_000_000_000n],
    ["000000000000000000000000001s", 1_000_000_000n],
    ["9223372036854775807ns", 2n ** 63n - 1n],
    ["-9223372036854775808ns", -(2n ** 63n)],
  ])("reads %s", (text, want) => expect(parseDurationNs(text)).toBe(want));

  it.each(["", "-", "5", "00", "s", ".s", "1d", "1e3s", "1 s", " 1s", "1s ", "1S", "1s-1s", "1.2.3s", "Never"])(
    "refuses the malformed %j",
    (text) => expect(parseDurationNs(text)).toBeUndefined(),
  );

  it.each(["9223372036854775808ns", "-9223372036854775809ns", "2562048h", "2562047h48m", `${"9".repeat(1e6)}s`])(
    "refuses what overflows, case %#",
    (text) => expect(parseDurationNs(text)).toBeUndefined(),
  );

  it("gives a 64-bit value or nothing for any text", () => {
    const piece = fc.constantFrom(..."0159.+-smhunµ ", "922337203685477", "ms");
    const property = fc.property(fc.string({ unit: piece, maxLength: 14 }), (text) => {
      const value = parseDurationNs(text) ?? 0n;
      expect(BigInt.asIntN(64, value)).toBe(value);
    });
    fc.assert(property, { seed: 1, numRuns: 3000 });
  });

  it("adds up terms", () => {
    const property = fc.property(fc.nat(9999), fc.nat(9999), fc.nat(9999), (hours, minutes, ms) => {
      expect(parseDurationMs(`${hours}h${minutes}m${ms}ms`)).toBe((hours * 60 + minutes) * 60_000 + ms);
    });
    fc.assert(property, { seed: 2 });
  });
});

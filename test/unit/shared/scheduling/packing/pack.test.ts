import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { pack } from "../../../../../shared/scheduling/packing/pack.ts";
import { lowerBound, unitPrices } from "../../../../../shared/scheduling/packing/unit-prices.ts";

const RUNS = { seed: 14, numRuns: 100 };
const KINDS = new Set([0]);

const bin = (cost, ...room) => ({ kind: 0, cost, room, uses: [] });
const item = (count, size, rest = {}) => ({
  count,
  size,
  kinds: KINDS,
  toleratedKinds: KINDS,
  counters: [],
  caps: [],
  ...rest,
});
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const costOf = (packed) => sum(packed.map(({ bin }) => bin.cost));

const amount = (max) => fc.integer({ min: 1, max });
const someBins = fc
  .array(fc.tuple(amount(50), amount(64), amount(256)), { minLength: 1, maxLength: 8 })
  .map((all) => all.map((each) => bin(...each)).sort((a, b) => a.cost - b.cost));

describe("lowerBound", () => {
  it("is the cost of the best mix of fractions of bins", () => {
    // Two of the first and one of the second.
    expect(lowerBound([bin(1, 4, 4), bin(2, 2, 16), bin(9, 8, 8)], [10, 24])).toBeCloseTo(4, 9);
  });

  it("prices no bin's room above its cost, and equals the best mix of any two bins", () => {
    fc.assert(
      fc.property(someBins, amount(500), amount(2000), (bins, cores, memory) => {
        const [perCore, perMemory] = unitPrices(bins, [cores, memory]);
        for (const { room, cost } of bins) expect(room[0] * perCore + room[1] * perMemory).toBeLessThan(cost + 1e-6);
        const alone = bins.map(({ room, cost }) => cost * Math.max(cores / room[0], memory / room[1]));
        const mixed = bins.flatMap((a) =>
          bins.flatMap((b) => {
            const determinant = a.room[0] * b.room[1] - a.room[1] * b.room[0];
            const ofA = (cores * b.room[1] - memory * b.room[0]) / determinant;
            const ofB = (memory * a.room[0] - cores * a.room[1]) / determinant;
            return determinant !== 0 && ofA >= 0 && ofB >= 0 ? [ofA * a.cost + ofB * b.cost] : [];
          }),
        );
        expect(lowerBound(bins, [cores, memory])).toBeCloseTo(Math.min(...alone, ...mixed), 5);
      }),
      RUNS,
    );
  });
});

describe("pack", () => {
  const someItems = (settings) =>
    fc
      .array(fc.tuple(amount(30), amount(12), amount(40), fc.option(amount(3))), { minLength: 1, ...settings })
      .map((all) =>
        all.map(([count, cores, memory, most], at) =>
          item(count, [cores, memory], most ? { counters: [at], caps: [[at, most]] } : {}),
        ),
      );

  it.each([
    ["a few items", { maxLength: 6 }, 30],
    ["more items than it packs at once", { minLength: 260, maxLength: 300 }, 1],
  ])("places each pod that fits a bin once, within room and caps, for %s", (_, settings, numRuns) => {
    fc.assert(
      fc.property(someBins, someItems(settings), (bins, items) => {
        const packed = pack({ items, bins, budgets: [] });
        const fits = ({ size }) => bins.some(({ room }) => room[0] >= size[0] && room[1] >= size[1]);
        const placed = items.map((_, at) => sum(packed.map(({ contents }) => contents.get(at) ?? 0)));
        expect(placed).toEqual(items.map((each) => (fits(each) ? each.count : 0)));
        const isOverfull = ({ bin, contents }) =>
          [0, 1].some(
            (resource) =>
              sum([...contents].map(([at, count]) => count * items[at].size[resource])) > bin.room[resource],
          ) || [...contents].some(([at, count]) => count > items[at].caps[0]?.[1]);
        expect(packed.filter(isOverfull)).toEqual([]);
      }),
      { ...RUNS, numRuns },
    );
  });

  it("spends no more than a budget, and says so by leaving pods out", () => {
    const packed = pack({ items: [item(100, [1, 1])], bins: [{ ...bin(1, 8, 8), uses: [[0, 8]] }], budgets: [20] });
    expect(packed.map(({ contents }) => contents.get(0))).toEqual([8, 8]);
  });

  const [lean, even, roomy] = [bin(8, 16, 32), bin(10, 16, 80), bin(11.5, 16, 128)];

  it("buys the shape that suits pods of one kind", () => {
    expect(pack({ items: [item(64, [1, 2])], bins: [lean, even, roomy], budgets: [] }).map(({ bin }) => bin)).toEqual(
      Array(4).fill(lean),
    );
  });

  it("pays a little more for equal nodes, where kube-scheduler would put the wrong pods on unequal ones", () => {
    // Four lean and four roomy bins hold these exactly, for 78.
    const packed = pack({ items: [item(64, [1, 2]), item(64, [1, 8])], bins: [lean, even, roomy], budgets: [] });
    expect(packed.filter(({ bin }) => bin === even).length).toBeGreaterThanOrEqual(7);
    expect(costOf(packed)).toBeLessThan(84);
  });

  describe("for two nodes that only just hold their pods", () => {
    const [small, larger, large] = [bin(5, 8, 32), bin(6, 12, 48), bin(10, 32, 128)].map((each) => ({
      ...each,
      uses: [[0, each.room[0]]],
    }));

    it.each([
      ["buys room to spare", 100, {}, [large, larger]],
      ["buys none beyond a budget", 40, {}, [large, small]],
      ["buys none for pods that are spread", 100, { counters: [0], caps: [[0, 12]] }, [large, small]],
    ])("%s", (_, cores, rules, expected) => {
      const items = [item(5, [5, 8]), item(15, [1, 2], rules)];
      const packed = pack({ items, bins: [small, larger, large], budgets: [cores] });
      expect(packed.map(({ bin }) => bin)).toEqual(expected);
    });
  });

  it("does not pay 60% more for one node, to be sure that no pod is left over", () => {
    const bins = [bin(1, 1.9, 5), bin(4, 7.8, 25), bin(8, 15.7, 53)];
    expect(costOf(pack({ items: [item(1, [6, 12]), item(2, [1, 4])], bins, budgets: [] }))).toBe(5);
  });
});

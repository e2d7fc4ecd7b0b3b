// The sets of nodes that are worth simulating next, given the best one so far.

import { type Estimate, plus, type Totals } from "./estimate.ts";
import type { Candidate } from "./types.ts";

/** Swaps are tried only for this many nodes, or there would be too many to rank. */
const MOST_SWAPPED = 16;

type Ranked = Estimate["ranked"][number];

export interface Change {
  /** The estimate for the whole set. */
  expected: number;
  nodes(): Candidate[];
}

/**
 * The sets with one node more, one fewer or one other.
 * From no nodes, the pairs. The most promising come first.
 */
export function changesTo(
  chosen: ReadonlySet<Candidate>,
  ranked: readonly Ranked[],
  most: number,
  worth: (totals: Totals) => number,
): Change[] {
  const inside = ranked.filter(({ node }) => chosen.has(node));
  const outside = ranked.filter(({ node }) => !chosen.has(node));
  const total = inside.reduce<Totals>((sum, { totals }) => plus(sum, totals), []);
  const flip = (sum: Totals, { node, totals }: Ranked) => plus(sum, totals, chosen.has(node) ? -1 : 1);
  const expectedOf = (flipped: readonly Ranked[]) => worth(flipped.reduce(flip, total));

  const nearest = outside.slice(0, MOST_SWAPPED);
  const partners = (added: number) => (inside.length > 0 ? inside.slice(-MOST_SWAPPED) : nearest.slice(added + 1));
  const all = [
    ...ranked.map((each) => [each]),
    ...nearest.flatMap((added, at) => partners(at).map((other) => [added, other])),
  ];

  const sizeAfter = (flipped: readonly Ranked[]) =>
    flipped.reduce((size, { node }) => size + (chosen.has(node) ? -1 : 1), inside.length);
  return all
    .filter((flipped) => sizeAfter(flipped) <= most)
    .map((flipped) => ({
      expected: expectedOf(flipped),
      nodes: () => ranked.filter((each) => chosen.has(each.node) !== flipped.includes(each)).map(({ node }) => node),
    }))
    .sort((a, b) => b.expected - a.expected);
}

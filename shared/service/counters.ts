import type { Counter } from "prom-client";

/**
 * Creates a series for each combination of the labels' values. A labelled series is otherwise born at its first
 * increment, which `increase()` and `rate()` cannot see: an alert would miss the first failure.
 */
export function startAtZero<C extends Counter>(counter: C, values: Record<string, readonly string[]>): C {
  const combinations = Object.entries(values).reduce<Record<string, string>[]>(
    (partial, [label, choices]) => partial.flatMap((labels) => choices.map((value) => ({ ...labels, [label]: value }))),
    [{}],
  );
  for (const labels of combinations) counter.inc(labels, 0);
  return counter;
}

export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
}

export async function elapsedMs(work: () => unknown): Promise<number> {
  const startedAt = performance.now();
  await work();
  return performance.now() - startedAt;
}

type Sample = Record<string, number>;

/**
 * Has the contenders take turns, so that a change in the machine's mood meets them all, and gives each one's medians.
 * Every round starts with another of them. The `warmUps` rounds are not counted.
 */
export async function interleave(
  { rounds, warmUps = 0 }: { rounds: number; warmUps?: number },
  contenders: Record<string, () => Promise<Sample>>,
): Promise<Record<string, Sample>> {
  const entries = Object.entries(contenders).map(([name, measure]) => ({ name, measure, samples: [] }));
  for (let round = 0; round < warmUps + rounds; round++) {
    const first = round % entries.length;
    for (const { measure, samples } of [...entries.slice(first), ...entries.slice(0, first)]) {
      samples.push(await measure());
    }
  }
  return Object.fromEntries(entries.map(({ name, samples }) => [name, mediansOf(samples.slice(warmUps))]));
}

const mediansOf = (samples: Sample[]): Sample =>
  Object.fromEntries(Object.keys(samples[0]).map((key) => [key, median(samples.map((sample) => sample[key]))]));

// Workloads that nothing was tuned on but their kind, in the simulator under our rules and under upstream's.

import { underRules } from "../../../shared/model/world.ts";
import { DAY, SECOND } from "../../../shared/util/clock.ts";
import { dice, generatedTrace, PACKING_KINDS, waves } from "../../simulation/generated.ts";
import { packingWorld, playBurst, playTrace, UPSTREAM_TIMES } from "../../simulation/traces.ts";
import { hasReferenceData } from "../../support/reference-data.ts";
import { atMost, meanRatio, type Row } from "../report.ts";

const SEEDS = [101, 102, 103];
/** A burst is quick to play, and its price depends much on the order in which kube-scheduler takes the pods. */
const BURST_SEEDS = Array.from({ length: 10 }, (_, at) => 201 + at);
const WHOLE_DAY = { seconds: DAY / SECOND, everySeconds: 1800 };
const TRACE_KINDS = {
  "a wave in 15 minutes": { load: waves(2.4), wobble: 0.1 },
  "workers for 15 minutes": { workers: 18 },
  "a wave in a day": { ...WHOLE_DAY, load: waves(2.2), wobble: 0.15 },
  "workers for a day": { ...WHOLE_DAY, workers: 12 },
};

/** `goals` are by figure, for its worst ratio. */
function* compared(kind, pairs, works, goals = {}): Generator<Row> {
  for (const [key, work] of Object.entries(works)) {
    const rows = pairs.map(([ours, upstream]) => ({ figure: ours[key], baseline: upstream[key] }));
    yield meanRatio(`${kind}, ${work}`, rows);
    const figure = Math.max(...rows.map(({ figure, baseline }) => Number((figure / baseline).toFixed(6))));
    if (key in goals) yield { work: `${kind}, ${work}: the worst ratio`, unit: "", figure, goal: goals[key] };
  }
}

export function* generated({ progress }): Generator<Row> {
  if (!hasReferenceData) return progress("  skipped: no sizes and prices in ../shared/data");
  const [ours, upstream] = [packingWorld(), underRules(packingWorld(), "upstream")];
  for (const [kind, make] of Object.entries(PACKING_KINDS)) {
    const pairs = BURST_SEEDS.map((seed) => [ours, upstream].map((world) => playBurst(world, make(dice(seed)))));
    const works = { boundPrice: "price once bound", restingPrice: "price after a scale-down" };
    yield* compared(kind, pairs, works, { boundPrice: atMost(1), restingPrice: undefined });
  }
  for (const [kind, shape] of Object.entries(TRACE_KINDS)) {
    const pairs = SEEDS.map((seed) => generatedTrace(seed, shape)).map((trace) => [
      playTrace(ours, trace),
      playTrace(upstream, trace, { times: UPSTREAM_TIMES }),
    ]);
    const works = { meanHourlyPrice: "mean price", evictions: "evictions", pendingPodSeconds: "pending pod-seconds" };
    yield* compared(kind, pairs, works);
  }
}

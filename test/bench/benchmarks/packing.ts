import assert from "node:assert/strict";
import { schedule } from "../../../shared/scheduling/schedule.ts";
import { atMost, meanRatio, type Row } from "../report.ts";
import {
  hasPackingData,
  packingOfferings,
  pendingState,
  upstreamResult,
  WORKLOADS,
  workloadObjects,
} from "../rig/packing-data.ts";
import { priceOf, provision } from "../rig/provisioned.ts";
import type { Rig } from "../rig/rig.ts";
import { elapsedMs, interleave } from "../rig/sampling.ts";

const PRICE = "USD/h";
/** Upstream's time for seven copies of `services`, which its results file does not hold. */
const SEVEN_COPIES_MS = 32_000;

function isSkipped({ progress }: Rig): boolean {
  if (!hasPackingData) progress("  skipped: no packing data in ../shared/data");
  return !hasPackingData;
}

/** A new state each time, so that nothing that was worked out for the last one helps. */
async function timePlan(offerings, workload: string, copies = 1) {
  const state = pendingState(workloadObjects(workload, copies));
  let plan;
  const ms = await elapsedMs(() => {
    plan = schedule({ state, offerings, pods: state.pods });
  });
  assert.equal(plan.placements.size, state.pods.length);
  return { ms, price: plan.hourlyPrice, lowerBound: plan.lowerBound };
}

/** The plan alone: its price, and the time that it takes. */
export async function planning(rig: Rig): Promise<Row[]> {
  if (isSkipped(rig)) return [];
  const offerings = packingOfferings();
  const cases = [...WORKLOADS.map((name) => [name, 1]), ["services", 7], ["services", 10], ["mixed", 10]] as [
    string,
    number,
  ][];
  const results = await interleave(
    { rounds: 5, warmUps: 1 },
    Object.fromEntries(cases.map(([name, copies]) => [`${name} x${copies}`, () => timePlan(offerings, name, copies)])),
  );
  const of = (name: string, copies = 1) => results[`${name} x${copies}`];

  const priceRows = (work: string, baselineOf) =>
    WORKLOADS.map((name) => ({
      work: `${work}: ${name}`,
      unit: PRICE,
      figure: of(name).price,
      baseline: baselineOf(name),
    }));
  const toUpstream = priceRows("plan, to upstream", (name) => upstreamResult(name).hourlyPrice);
  const toBound = priceRows("plan, to lower bound", (name) => of(name).lowerBound);
  const timeRow = (work: string, figure: number, baseline: number, most: number) => ({
    work,
    unit: "ms",
    figure,
    baseline,
    goal: atMost(most),
  });
  return [
    ...toUpstream,
    meanRatio("plan, to upstream", toUpstream, atMost(0.85)),
    ...toBound,
    meanRatio("plan, to lower bound", toBound),
    ...["mixed", "services"].map((name) =>
      timeRow(`time to plan: ${name}`, of(name).ms, 1000 * upstreamResult(name).solveSeconds, 0.1),
    ),
    timeRow("time to plan: 7 x services", of("services", 7).ms, SEVEN_COPIES_MS, 0.1),
    ...["mixed", "services"].map((name) => timeRow(`x10: time to plan ${name}`, of(name, 10).ms, of(name).ms, 12)),
  ];
}

/** What the controller has bought by the time that the real kube-scheduler has bound every pod. */
export async function packing(rig: Rig): Promise<Row[]> {
  if (isSkipped(rig)) return [];
  const rows: Row[] = [];
  for (const name of WORKLOADS) {
    const { kube, down } = await provision(name);
    const claims = await kube.claims.list().finally(down);
    rig.progress(`  ${name}: ${claims.length} nodes`);
    const baseline = upstreamResult(name).hourlyPrice;
    rows.push({
      work: `all bound, to upstream: ${name}`,
      unit: PRICE,
      figure: priceOf(claims),
      baseline,
      goal: atMost(1),
    });
  }
  return [...rows, meanRatio("all bound, to upstream", rows, atMost(0.9))];
}

// A busy cluster: the traces in the sandbox beside upstream's recorded runs, and the simulator beside the sandbox.

import { REAL_TIMINGS } from "../../../sandbox/azure/vocabulary.ts";
import { findCondition } from "../../../shared/api/conditions.ts";
import { Label } from "../../../shared/api/names.ts";
import { isOwnedBy } from "../../../shared/api/pods.ts";
import { Informer } from "../../../shared/kube/informer.ts";
import { pricesOf } from "../../../shared/provider/instance-types/prices.ts";
import { attemptOf } from "../../../shared/provider/launch/attempt.ts";
import { DAY, HOUR, SECOND } from "../../../shared/util/clock.ts";
import { sum } from "../../../shared/util/collections.ts";
import { generatedTrace, waves } from "../../simulation/generated.ts";

import { packingWorld, playLikeUpstream, playTrace, shareOnOneNode } from "../../simulation/traces.ts";
import { sleep, waitUntil } from "../../soak/patience.ts";
import { requirement } from "../../support/objects.ts";
import {
  hasReferenceData,
  referenceJson as json,
  referenceData,
  referenceText as text,
} from "../../support/reference-data.ts";
import { startSandbox } from "../../support/start-sandbox.ts";
import { atMost, meanRatio, type Row, under, within } from "../report.ts";

const TRACES = ["wave", "bursts"];
const RUNS = [1, 2, 3];
/** Evictions vary threefold between seeds, and a simulation costs only seconds. */
const SEEDS = [1, 2, 3, 4, 5, 6, 7, 8];
/** The recordings count a claim once it has the label of its size. Upstream's get it with the request for the VM, and ours with the VM. */
const FIGURES = {
  meanHourlyPrice: { work: "mean price", unit: "USD/h", goal: atMost(0.85) },
  priceFromRequest: { work: "mean price, from the request", unit: "USD/h", as: "meanHourlyPrice", ofSimulator: 0.05 },
  evictions: { work: "evictions", unit: "", goal: atMost(0.7), ofSimulator: 0.4 },
  pendingPodSeconds: { work: "pending pod-seconds", unit: "s", goal: atMost(1), ofSimulator: 0.3 },
};

const mean = (runs, figure) => sum(runs, (run) => run[figure]) / runs.length;

function isSkipped({ progress }): boolean {
  if (!hasReferenceData) progress("  skipped: no traces in ../shared/data");
  return !hasReferenceData;
}

function cpuSecondsOf(work) {
  const before = process.cpuUsage();
  work();
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1e6;
}

export function* simulator(rig): Generator<Row> {
  if (isSkipped(rig)) return;
  for (const name of TRACES) {
    const figure = cpuSecondsOf(() => playTrace(packingWorld(), json(`traces/${name}.json`)));
    yield { work: `simulate ${name}: CPU`, unit: "s", figure, goal: under(10) };
    const [runs, recorded] = [playLikeUpstream(name), json("traces/results.json")[name].upstream];
    for (const [key, share] of Object.entries({ meanHourlyPrice: 0.1, evictions: 0.4 })) {
      const [figure, baseline, { work, unit }] = [mean(runs, key), mean(recorded, key), FIGURES[key]];
      yield { work: `${name} by upstream's rules: ${work}`, unit, figure, baseline, goal: within(share) };
    }
  }
  const hours = { seconds: (7 * DAY) / SECOND, everySeconds: HOUR / SECOND };
  const week = generatedTrace(1, { ...hours, count: 60, meanReplicas: 5, load: waves(1.6, 7), wobble: 0.1 });
  const smallNodes = packingWorld(requirement("karpenter.azure.com/sku-cpu", "4", "8"));
  let nodes = 0;
  const figure = cpuSecondsOf(() => {
    nodes = playTrace(smallNodes, week).meanNodes;
  });
  yield { work: `simulate a week of ${Math.round(nodes)} nodes: CPU`, unit: "s", figure, goal: under(300) };
}

/** Samples every half second, as the README of the traces defines each figure. */
async function playIn(sandbox, { items, steps, seconds }) {
  const listPrices = pricesOf(json("packing/prices.json").Items, Date.now())["on-demand"];
  const watching = new AbortController();
  try {
    const [pods, claims] = [new Informer(sandbox.kube.pods), new Informer(sandbox.kube.claims)];
    await Promise.all([pods.start(watching.signal), claims.start(watching.signal)]);
    const own = () => pods.list().filter((pod) => isOwnedBy(pod, "ReplicaSet") && !pod.metadata.deletionTimestamp);
    await sandbox.apply(items);
    const wanted = sum(items, ({ spec }) => spec.replicas ?? 0);
    await waitUntil("all pods exist", async () => own().length >= wanted);
    await sandbox.apply(text("traces/pool.yaml"));
    await waitUntil("all pods are bound", async () => own().every(({ spec }) => spec.nodeName));

    const evicted = new Set();
    pods.onChange((pod) => {
      if (pod && isOwnedBy(pod, "ReplicaSet") && findCondition(pod, "DisruptionTarget")) evicted.add(pod.metadata.uid);
    });
    const [startedAt, deployments] = [Date.now(), sandbox.kube.deployments.in("default")];
    const changes = steps.map(async ({ at, scale = {}, restart }) => {
      await sleep(at * SECOND);
      const template = { metadata: { annotations: { restartedAt: String(at) } } };
      await Promise.all([
        ...Object.entries(scale).map(([name, replicas]) => deployments.patch(name, { spec: { replicas } })),
        ...[restart ?? []].flat().map((name) => deployments.patch(name, { spec: { template } })),
      ]);
    });
    const totals = { meanHourlyPrice: 0, priceFromRequest: 0, pendingPodSeconds: 0, shareWhollyOnOneNode: 0 };
    const priceOf = (labels) => listPrices.get(labels[Label.instanceType]?.toLowerCase()) ?? 0;
    const [asLabelled, asRequested] = [
      (claim) => claim.metadata.labels,
      (claim) => attemptOf(claim)?.labels ?? claim.metadata.labels,
    ];
    for (let last = startedAt; last < startedAt + seconds * SECOND; ) {
      await sleep(SECOND / 2);
      const span = (Date.now() - last) / SECOND;
      last = Date.now();

      totals.meanHourlyPrice += (sum(claims.list().map(asLabelled), priceOf) * span) / seconds;
      totals.priceFromRequest += (sum(claims.list().map(asRequested), priceOf) * span) / seconds;
      totals.pendingPodSeconds += own().filter(({ spec }) => !spec.nodeName).length * span;
      totals.shareWhollyOnOneNode += (shareOnOneNode({ pods: own() }) * span) / seconds;
    }
    await Promise.all(changes);
    return { ...totals, evictions: evicted.size };
  } finally {
    watching.abort();
  }
}

/**
 * The runs play at once, and take a quarter of an hour. To start a sandbox takes all cores, so no run begins until all
 * are up. They then begin in turn, so that their steps seldom compete for the CPU.
 */
async function playTogether(names) {
  const [skus, prices] = ["skus", "prices"].map((name) => referenceData(`packing/${name}.json`));
  const sandboxes = [];
  try {
    for (const _ of names) sandboxes.push(await startSandbox({ workloads: true, timings: REAL_TIMINGS, skus, prices }));
    return await Promise.all(
      names.map(async (name, turn) => {
        await sleep(turn * 5 * SECOND);
        return { name, ...(await playIn(sandboxes[turn], json(`traces/${name}.json`))) };
      }),
    );
  } finally {
    await Promise.all(sandboxes.map((sandbox) => sandbox.down()));
  }
}

export async function* traces(rig): AsyncGenerator<Row> {
  if (isSkipped(rig)) return;
  const all = await playTogether(RUNS.flatMap(() => TRACES));
  const results = TRACES.map((name) => ({
    name,
    runs: all.filter((run) => run.name === name),
    upstream: json("traces/results.json")[name].upstream,
    simulated: SEEDS.map((seed) => playTrace(packingWorld(), json(`traces/${name}.json`), { seed })),
  }));
  for (const [key, { work, unit, goal, as = key, ofSimulator }] of Object.entries(FIGURES)) {
    const compared: Row[] = [];
    for (const { name, runs, upstream, simulated } of results) {
      const [figure, baseline, each] = [mean(runs, key), mean(upstream, as), runs.map((run) => run[key])];
      const range = [Math.min(...each), Math.max(...each)].map((it) => +it.toPrecision(3)).join(" to ");
      const toUpstream = { unit, figure, baseline, goal: key === "evictions" ? atMost(1) : undefined };
      yield { work: `${name}, to upstream: ${work} (${range})`, ...toUpstream };
      const simulation = { unit, figure: mean(simulated, as), baseline: figure, goal: within(ofSimulator) };
      if (ofSimulator) yield { work: `${name}, simulator to sandbox: ${work}`, ...simulation };
      compared.push({ work, ...toUpstream });
    }
    yield meanRatio(`${work}, to upstream`, compared, goal);
  }
  for (const { name, runs } of results) {
    const figure = 100 * mean(runs, "shareWhollyOnOneNode");
    yield {
      work: `${name}: time that a service which asks to be apart is on one node`,
      unit: "%",
      figure,
      goal: under(2),
    };
  }
}

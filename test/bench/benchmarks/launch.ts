import assert from "node:assert/strict";
import { isTrue } from "../../../shared/api/conditions.ts";
import { Informer } from "../../../shared/kube/informer.ts";
import { MINUTE, SECOND } from "../../../shared/util/clock.ts";
import { waitUntil } from "../../soak/patience.ts";
import { nodeClaim } from "../../support/objects.ts";
import { startSandbox } from "../../support/start-sandbox.ts";
import { atMost, NONE, type Row } from "../report.ts";
import type { Rig } from "../rig/rig.ts";
import { CLASS, REQUIREMENTS, typicalClass } from "../rig/samples.ts";
import { elapsedMs } from "../rig/sampling.ts";

/** A NIC, a VM and the billing extension. */
const WRITES_PER_LAUNCH = 3;
/** Resource Manager's bucket for writes, which is the first to run dry. */
const BUCKET = { size: 200, perSecond: 10 };
const LONGEST_WAIT_MS = 15 * MINUTE;

/** Starts to watch, and gives a promise for the moment at which `count` claims are Launched. */
async function watchLaunches(kube, count: number, signal: AbortSignal) {
  const claims = new Informer(kube.claims);
  await claims.start(signal);
  const launched = new Set();
  const allLaunched = new Promise<void>((resolve, reject) => {
    claims.onChange((claim) => {
      if (isTrue(claim, "Launched") && launched.add(claim.metadata.name).size === count) resolve();
    });
    setTimeout(() => reject(new Error(`only ${launched.size} claims were launched`)), LONGEST_WAIT_MS).unref();
  });
  return { allLaunched };
}

export async function launch({ launches }: Rig): Promise<Row[]> {
  // The sandbox would poll faster than the product does by default.
  const { kube, azure, apply, down } = await startSandbox({ controllerEnv: { LAUNCH_POLL_INTERVAL: "5s" } });
  await apply(typicalClass());
  await waitUntil("the class is ready", async () => isTrue(await kube.classes.get(CLASS), "Ready"));
  const watching = new AbortController();
  const { allLaunched } = await watchLaunches(kube, launches, watching.signal);

  const create = (_, at: number) => kube.claims.create(nodeClaim(`burst-${at}`, CLASS, { requirements: REQUIREMENTS }));
  const ms = await elapsedMs(() => Promise.all([allLaunched, ...Array.from({ length: launches }, create)]));
  watching.abort();
  const calls = await azure.requests();
  await down();

  const writes = launches * WRITES_PER_LAUNCH;
  assert(calls.filter(({ method }) => method === "PUT").length >= writes, "the baseline counts too many writes");
  const leastSeconds = (writes - BUCKET.size) / BUCKET.perSecond;
  return [
    { work: `launch ${launches} claims`, unit: "s", figure: ms / SECOND, baseline: leastSeconds, goal: atMost(1.15) },
    { work: "  answers of 429", unit: "", figure: calls.filter(({ status }) => status === 429).length, goal: NONE },
  ];
}

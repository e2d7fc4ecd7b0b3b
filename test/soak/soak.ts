import { MINUTE, pause, SECOND, systemClock } from "../../shared/util/clock.ts";
import { sweepPods } from "./admin.ts";
import { check, END_STATE_RULES } from "./checker.ts";
import { pastEvents, presentState, takeNotes } from "./evidence.ts";
import { record } from "./history.ts";
import { persist, sleep } from "./patience.ts";
import { plantStrangers, seedCluster } from "./scene.ts";
import { openStage } from "./stage.ts";
import { storm } from "./storm.ts";

const LONGEST_SETTLING_MS = 5 * MINUTE;
/** Longer than an orphan's grace, so that a state which the controller is about to change does not pass for the end. */
const CALM_LOOKS = 4;

/** One run, from an empty sandbox to the evidence. Faults stop after `limitMs` even if there have not been enough. */
export async function soak({ seed, faults, limitMs, onPhase = (_phase) => {}, onFault = (_fault) => {} }) {
  onPhase("Starting a sandbox");
  const stage = await openStage();
  const { sandbox } = stage;
  const end = new AbortController();
  try {
    const claimHistory = record(sandbox.kube.claims, end.signal);
    const nodeHistory = record(sandbox.kube.nodes, end.signal);
    const podHistory = record(sandbox.kube.pods, end.signal);
    const past = { claimHistory, nodeHistory, podHistory, strangers: await plantStrangers(sandbox, stage.clusterName) };
    for (const job of [takeNotes, sweepPods]) void everySecond(() => job(stage), end.signal);

    onPhase("Filling the pools");
    await seedCluster(sandbox);
    const unready = check(await settle(stage, past, 1), END_STATE_RULES);
    if (Object.keys(unready).length > 0) throw new Error(`the pools did not fill: ${Object.values(unready).flat()}`);

    onPhase("Causing faults");
    const tally = await storm(stage, { seed, faults, limit: AbortSignal.timeout(limitMs), onFault });

    onPhase("Waiting for it to settle");
    const state = await settle(stage, past, CALM_LOOKS);
    await takeNotes(stage);
    return { tally, evidence: { ...state, ...(await pastEvents(stage)) } };
  } finally {
    end.abort();
    await stage.close();
  }
}

/** The state once it has been in order for `looks` looks in a row, or else as it is when time runs out. */
async function settle(stage, past, looks: number) {
  const deadline = Date.now() + LONGEST_SETTLING_MS;
  for (let calm = 0; ; await sleep(SECOND)) {
    const state = { ...(await persist(() => presentState(stage))), ...past };
    calm = Object.keys(check(state, END_STATE_RULES)).length === 0 ? calm + 1 : 0;
    if (calm === looks || Date.now() > deadline) return state;
  }
}

async function everySecond(job: () => Promise<void>, signal: AbortSignal): Promise<void> {
  // What an outage spoils is made up for by the next round.
  do await job().catch(() => {});
  while (await pause(systemClock, SECOND, signal));
}

import { pause, SECOND, systemClock } from "../../shared/util/clock.ts";
import { CHORES } from "./admin.ts";
import { diceFor } from "./dice.ts";
import { AZURE_KINDS, troubleAzure } from "./faults/azure.ts";
import { CREDENTIAL_FAULTS } from "./faults/credentials.ts";
import { MACHINE_FAULTS } from "./faults/machines.ts";
import { CONTROL_PLANE_FAULTS, CONTROLLER_FAULTS, NETWORK_FAULTS } from "./faults/processes.ts";

/** Lanes run side by side. Within one, a fault is over before the next begins. */
const LANES = {
  controller: { faults: CONTROLLER_FAULTS, longestRestMs: 25 * SECOND },
  "control plane": { faults: CONTROL_PLANE_FAULTS, longestRestMs: 50 * SECOND },
  network: { faults: NETWORK_FAULTS, longestRestMs: 25 * SECOND },
  credentials: { faults: CREDENTIAL_FAULTS, longestRestMs: 20 * SECOND },
  machines: { faults: MACHINE_FAULTS, longestRestMs: 12 * SECOND },
};
const LONGEST_CHORE_REST_MS = 6 * SECOND;
/** Until each of a lane's faults has taken effect once, so that a short run meets them all. */
const HURRIED_REST_MS = 2 * SECOND;

export const KINDS = [...AZURE_KINDS, ...Object.values(LANES).flatMap(({ faults }) => Object.keys(faults))];

export const totalOf = (tally: Record<string, number>) => Object.values(tally).reduce((sum, each) => sum + each, 0);

/** Causes faults until `faults` of them, and one of every kind, have taken effect, or until `limit` aborts. */
export async function storm(stage, { seed, faults, limit, onFault }) {
  const tally = Object.fromEntries(KINDS.map((kind) => [kind, 0]));
  const enough = new AbortController();
  const signal = AbortSignal.any([enough.signal, limit]);
  const rest = (ms: number) => pause(systemClock, ms, signal);

  function count(kind: string, detail?: string): void {
    tally[kind]++;
    onFault({ kind, detail, total: totalOf(tally) });
    if (totalOf(tally) >= faults && KINDS.every((each) => tally[each] > 0)) enough.abort();
  }

  async function runLane([name, lane]): Promise<void> {
    const [dice, kinds] = [diceFor(seed, name), Object.keys(lane.faults)];
    for (const kind of dice.deal(kinds)) {
      const isHurried = kinds.some((each) => tally[each] === 0);
      if (!(await rest(dice.between(0, isHurried ? HURRIED_REST_MS : lane.longestRestMs)))) return;
      if (await lane.faults[kind](stage, dice)) count(kind);
    }
  }

  async function administer(): Promise<void> {
    const dice = diceFor(seed, "admin");
    // A roll, a frozen drift and nodes to consolidate come first, so that even the shortest run has them.
    for (const chore of CHORES.slice(0, 4)) await chore(stage, dice);
    for (const chore of dice.deal(CHORES)) {
      if (!(await rest(dice.between(0, LONGEST_CHORE_REST_MS)))) return;
      await chore(stage, dice);
    }
  }

  const actors = [
    administer(),
    troubleAzure(stage, (operation) => diceFor(seed, operation), count, signal),
    ...Object.entries(LANES).map(runLane),
  ];
  const results = await Promise.allSettled(actors.map((actor) => actor.finally(() => enough.abort())));
  const failure = results.find(({ status }) => status === "rejected");
  if (failure) throw failure.reason;
  return tally;
}

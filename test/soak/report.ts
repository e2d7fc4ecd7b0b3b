import { SECOND } from "../../shared/util/clock.ts";
import { RULES } from "./checker.ts";
import { sightings } from "./history.ts";
import { removedFor } from "./rules/budgets.ts";
import { excusedPods, wasEvicted } from "./rules/pdbs.ts";
import { totalOf } from "./storm.ts";

const MOST_BREACHES_SHOWN = 10;

/** How much the rules had to judge. */
export function workIn({ claimHistory, podHistory, requests }) {
  const distinct = (history, matches = (_object) => true) =>
    new Set(sightings(history).flatMap(({ object }) => (matches(object) ? object.metadata.name : []))).size;
  return {
    claims: distinct(claimHistory),
    "nodes replaced for drift": removedFor(claimHistory, ["Drifted"]).size,
    "nodes consolidated": removedFor(claimHistory, ["Empty", "Underutilized"]).size,
    "pods evicted": distinct(podHistory, wasEvicted),
    "requests to Azure": requests.length,
  };
}

const rows = (counts: Record<string, number>) =>
  Object.entries(counts).map(([what, count]) => `${String(count).padStart(7)}  ${what}`);

export function report({ seed, tally, evidence, breaches, durationMs }): string {
  const verdicts = Object.keys(RULES).flatMap((rule) => [
    `${(breaches[rule] ? "BROKEN" : "ok").padStart(7)}  ${rule}`,
    ...(breaches[rule] ?? []).slice(0, MOST_BREACHES_SHOWN).map((breach) => `           ${breach}`),
  ]);
  return [
    `Seed ${seed}: ${totalOf(tally)} faults took effect in ${Math.round(durationMs / SECOND)} s`,
    ...rows(tally),
    "\nMeanwhile",
    ...rows(workIn(evidence)),
    "\nPods whose end is not held against the controller",
    ...rows(excusedPods(evidence)),
    "\nRules",
    ...verdicts,
  ].join("\n");
}

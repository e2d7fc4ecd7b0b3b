import { DAY, MINUTE } from "../../shared/clock.ts";
import { type Rule } from "../../shared/drift/budgets.ts";
import { nextHit } from "../../shared/drift/cron.ts";

export const WEEK = 7 * DAY;
/** Every schedule that repeats by the month or the year has its turn within this. */
const LOOK_AHEAD = 53 * WEEK;

/** A stretch of time under one rule. */
export interface Window {
  from: number;
  to: number;
  /** The strictest of those that are active; absent when none is. */
  rule?: Rule;
}

/** The week from `start`, cut wherever the limit on a pool of `nodes` changes. */
export function timeline(rules: readonly Rule[], nodes: number, start: number): Window[] {
  const first = Math.floor(start / MINUTE) * MINUTE;
  const active = rules.map((rule) => activeMinutes(rule, first));
  const windows: Window[] = [];
  const byStrictness = rules.map((_, at) => at).sort((a, b) => limitOf(rules[a], nodes) - limitOf(rules[b], nodes));
  for (let minute = 0; minute < WEEK / MINUTE; minute++) {
    const rule = rules[byStrictness.find((at) => active[at]?.[minute]) ?? -1];
    const from = first + minute * MINUTE;
    const last = windows.at(-1);
    if (last && last.rule?.budget.nodes === rule?.budget.nodes) last.to = from + MINUTE;
    else windows.push({ from, to: from + MINUTE, rule });
  }
  return windows;
}

/** The first window from `start` on in which drift may take a node; undefined if there is none within a year. */
export function nextOpening(rules: readonly Rule[], nodes: number, start: number): Window | undefined {
  const closing = rules.filter((rule) => limitOf(rule, nodes) === 0);
  if (closing.some((rule) => !rule.timing)) return undefined;
  for (let week = start; week < start + LOOK_AHEAD; week += WEEK) {
    const open = timeline(rules, nodes, week).find(({ rule }) => limitOf(rule, nodes) > 0);
    if (open) return open;
  }
  return undefined;
}

/** An empty pool is judged as if it had one node, so that its percentages do not read as closed. */
export const limitOf = (rule: Rule | undefined, nodes: number): number => rule?.limit(nodes || 1) ?? Infinity;

/** One flag for each minute of the week from `first`. Hits and durations are whole minutes. */
function activeMinutes({ timing }: Rule, first: number): Uint8Array {
  const minutes = new Uint8Array(WEEK / MINUTE);
  if (!timing) return minutes.fill(1);
  const { schedule, durationMs } = timing;
  for (let at = first; at < first + WEEK; ) {
    const hit = nextHit(schedule, at - durationMs) ?? Infinity;
    minutes.fill(1, (Math.max(hit, at) - first) / MINUTE, (hit + durationMs - first) / MINUTE);
    at = hit + durationMs;
  }
  return minutes;
}

import { once } from "node:events";
import { setTimeout as delay } from "node:timers/promises";
import { getOrCreate } from "./collections.ts";

export interface Clock {
  /** Milliseconds since 1970. */
  now(): number;
  /** Milliseconds since an arbitrary moment. Unlike `now`, it never jumps when the system's time is set. */
  monotonic(): number;
  /** Rejects as soon as `signal` aborts. */
  sleep(ms: number, signal?: AbortSignal): Promise<void>;
  /** Returns a function that cancels the call. For waits by the thousand: it takes a tenth of a sleep's memory. */
  after(ms: number, call: () => void): () => void;
}

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;
/** As Azure's price lists count them. */
export const HOURS_A_MONTH = 730;

/** Allowed between times from two clocks: a controller's, a kubelet's or the API server's. */
export const CLOCK_SKEW_MS = 5 * SECOND;

/** Node fires a timer at once when its delay is longer than this, about 25 days. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

const timerMs = (ms: number) => Math.min(Math.max(ms, 0), LONGEST_TIMER_MS);

export const systemClock: Clock = {
  now: () => Date.now(),
  monotonic: () => performance.now(),
  sleep: (ms, signal) => delay(timerMs(ms), undefined, { signal }),
  after(ms, call) {
    const timer = setTimeout(call, timerMs(ms));
    return () => clearTimeout(timer);
  },
};

/** Sleeps, and tells a loop whether to go on: false once `signal` has aborted. */
export const pause = (clock: Clock, ms: number, signal: AbortSignal): Promise<boolean> =>
  clock.sleep(ms, signal).then(
    () => true,
    () => false,
  );

export const aborted = (signal: AbortSignal): Promise<unknown> =>
  signal.aborted ? Promise.resolve() : once(signal, "abort");

/** RFC 3339 in whole seconds, as Kubernetes writes times. */
export const timestamp = (ms: number): string => new Date(ms).toISOString().replace(/\.\d+Z$/, "Z");

const parsedTimes = new Map<string, number>();
const MOST_PARSED_TIMES = 20_000;

/** NaN where there is none. Every pass reads the same times again, and `Date.parse` is slow. */
export function parseTime(text: string | undefined): number {
  if (parsedTimes.size > MOST_PARSED_TIMES) parsedTimes.clear();
  return text ? getOrCreate(parsedTimes, text, () => Date.parse(text)) : NaN;
}

/** The delay after `failures` failures in a row: `firstMs`, doubling up to `longestMs`. */
export const backoffMs = (failures: number, firstMs: number, longestMs: number): number =>
  Math.min(firstMs * 2 ** (failures - 1), longestMs);

/** The earliest of the times that are known. */
export function earliest(...times: (number | undefined)[]): number | undefined {
  const time = times.reduce<number>((least, each) => Math.min(least, each || Infinity), Infinity);
  return Number.isFinite(time) ? time : undefined;
}

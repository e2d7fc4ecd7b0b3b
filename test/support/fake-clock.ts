import { setMaxListeners } from "node:events";
import { setImmediate } from "node:timers/promises";

/** A clock that moves only when told to. */
export function fakeClock(start = "2026-01-01T00:00:00Z") {
  let now = Date.parse(start);
  let skew = 0;
  const sleepers = new Set<{ until: number; wake: () => void }>();
  return {
    now: () => now + skew,
    monotonic: () => now - Date.parse(start),
    /** Sets the time of day forward or back, as NTP may. No time passes. */
    jump(ms) {
      skew += ms;
    },
    sleep: (ms, signal) =>
      new Promise<void>((wake, fail) => {
        signal?.throwIfAborted();
        const sleeper = { until: now + ms, wake };
        sleepers.add(sleeper);
        if (signal) setMaxListeners(0, signal);
        signal?.addEventListener("abort", () => sleepers.delete(sleeper) && fail(signal.reason), { once: true });
      }),
    after(ms, wake) {
      const sleeper = { until: now + ms, wake };
      sleepers.add(sleeper);
      return () => void sleepers.delete(sleeper);
    },
    /** Wakes each sleeper at its own time, and lets it run before the next. */
    async advance(ms) {
      const end = now + ms;
      for (;;) {
        await setImmediate();
        const [next] = [...sleepers].filter(({ until }) => until <= end).sort((a, b) => a.until - b.until);
        if (!next) break;
        now = Math.max(now, next.until);
        sleepers.delete(next);
        next.wake();
      }
      now = end;
    },
  };
}

import { DAY } from "../util/clock.ts";

const NANOSECONDS: Record<string, number> = { ns: 1, us: 1e3, µs: 1e3, μs: 1e3, ms: 1e6, s: 1e9, m: 6e10, h: 3.6e12 };
const LIMIT = 2n ** 63n;
const TERM = /(\d*)(?:\.(\d*))?(ns|us|µs|μs|ms|s|m|h)/y;

/** Go takes a fraction through doubles, and the rounding shows in hashes, so each step here is Go's. */
function fractionNs(digits: string, unit: number): bigint {
  let kept = 0n;
  let scale = 1;
  for (const digit of digits) {
    const next = kept * 10n + BigInt(digit);
    if (next > LIMIT) break;
    kept = next;
    scale *= 10;
  }
  return BigInt(Math.trunc(Number(kept) * (unit / scale)));
}

/** Reads a duration such as `1h30m` exactly as Go does. Undefined when it is malformed or beyond 64 bits. */
export function parseDurationNs(text: string): bigint | undefined {
  const isNegative = text.startsWith("-");
  const terms = isNegative || text.startsWith("+") ? text.slice(1) : text;
  if (terms === "0") return 0n;
  let total = 0n;
  TERM.lastIndex = 0;
  do {
    const [, whole = "", fraction = "", unitName = ""] = TERM.exec(terms) ?? [];
    const unit = NANOSECONDS[unitName];
    if (!unit || (whole === "" && fraction === "") || Number(whole) > 1e19) return undefined;
    total += BigInt(whole) * BigInt(unit);
    if (fraction) total += fractionNs(fraction, unit);
    if (total > LIMIT) return undefined;
  } while (TERM.lastIndex < terms.length);
  if (isNegative) return -total;
  return total < LIMIT ? total : undefined;
}

/** Undefined when malformed, and so also for `Never`. */
export function parseDurationMs(text: string): number | undefined {
  const nanoseconds = parseDurationNs(text);
  return nanoseconds === undefined ? undefined : Number(nanoseconds) / 1e6;
}

/** For flags: Go's durations have no days, but people count in them, as in `7d` or `1d12h`. */
export function parseDaysAndDurationMs(text: string): number | undefined {
  const [, days, rest] = /^(\d{1,9})d(\d.*)?$/s.exec(text) ?? [];
  if (days === undefined) return parseDurationMs(text);
  const ms = rest ? parseDurationMs(rest) : 0;
  return ms === undefined ? undefined : Number(days) * DAY + ms;
}

import { DAY, timestamp } from "../../util/clock.ts";

/** When a launch last failed for want of each image ID. */
export type Unlaunchable = ReadonlyMap<string, number>;

// A gallery may go on listing such a version. Each return to it marks every node as drifted, so returns must be rare.
const AVOID_MS = 3 * DAY;

export const stillAvoided = (reports: Iterable<[string, number]>, now: number): Map<string, number> =>
  new Map([...reports].filter(([, at]) => at + AVOID_MS > now));

/** Reads lines of `ID TIME`, passing over what is damaged or has lapsed. */
export function parseUnlaunchable(text: string | undefined, now: number): Unlaunchable {
  const lines = text?.split("\n").map((line) => line.split(" ")) ?? [];
  return stillAvoided(
    lines.map(([id = "", at = ""]) => [id, Date.parse(at)]),
    now,
  );
}

export const formatUnlaunchable = (reports: Unlaunchable): string | undefined =>
  [...reports]
    .map(([id, at]) => `${id} ${timestamp(at)}`)
    .sort()
    .join("\n") || undefined;

import { isRecord, keysOf, ownValue } from "../util/json.ts";

/**
 * The merge patch that `kubectl apply` sends for a custom resource: what the file says, and a null for each field that
 * the previous file had and this one lacks. A field that neither has is left as it is.
 */
export function applyPatch(previous: unknown, wanted: unknown): unknown {
  if (!isRecord(previous) || !isRecord(wanted)) return wanted;
  const entries = keysOf(previous, wanted).flatMap((key) => {
    const [before, now] = [ownValue(previous, key), ownValue(wanted, key)];
    if (before === null && now === null) return [];
    return [[key, now === undefined ? null : applyPatch(before, now)] as const];
  });
  return Object.fromEntries(entries);
}

/** A JSON merge patch, applied. */
export function merged(target: unknown, patch: unknown): unknown {
  if (!isRecord(patch)) return patch;
  const base = isRecord(target) ? target : {};
  const entries = keysOf(base, patch).flatMap((key) => {
    const change = ownValue(patch, key);
    if (change === null) return [];
    return [[key, change === undefined ? base[key] : merged(ownValue(base, key), change)] as const];
  });
  return Object.fromEntries(entries);
}

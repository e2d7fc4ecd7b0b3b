import { isRecord, parseJson } from "../util/json.ts";
import { Annotation } from "./names.ts";
import type { KubeObject } from "./objects.ts";

/** The manifest that `kubectl apply` last sent, without defaults. Anyone can edit it, so it may be anything. */
export function lastApplied(object: KubeObject): Record<string, unknown> | undefined {
  try {
    const manifest = parseJson(object.metadata.annotations?.[Annotation.lastApplied] ?? "null");
    return isRecord(manifest) ? manifest : undefined;
  } catch {
    return undefined;
  }
}

/** What lies at `path` in a value of any shape. */
export const valueAt = (value: unknown, path: readonly string[]): unknown =>
  path.reduce((parent, key) => (isRecord(parent) && Object.hasOwn(parent, key) ? parent[key] : undefined), value);

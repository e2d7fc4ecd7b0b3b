import type * as z from "zod/mini";
import { parseJson } from "../util/json.ts";
import type { KubeObject } from "./objects.ts";

/** An annotation that holds JSON. Anyone can edit it, so one that does not fit its schema counts as absent. */
export function jsonAnnotation<T>(object: KubeObject, key: string, schema: z.ZodMiniType<T>): T | undefined {
  const text = object.metadata.annotations?.[key];
  try {
    return text === undefined ? undefined : schema.parse(parseJson(text));
  } catch {
    return undefined;
  }
}

// Annotations that hold JSON. Whoever may edit the object can write them, so one that cannot be read counts as absent.
import type * as z from "zod/mini";
import { isRecord, isTooDeep, parseJson } from "../util/json.ts";
import { Annotation } from "./names.ts";

/** What Kubernetes allows for all the annotations of an object together. */
const LONGEST_ANNOTATION = 256 * 1024;

export interface Annotated {
  metadata?: { annotations?: Record<string, string> };
}

function parsed(object: Annotated | undefined, key: string): unknown {
  const text = object?.metadata?.annotations?.[key];
  if (text === undefined || text.length > LONGEST_ANNOTATION) return undefined;
  try {
    const value = parseJson(text);
    return isTooDeep(value) ? undefined : value;
  } catch {
    return undefined;
  }
}

export function jsonAnnotation<T>(object: Annotated | undefined, key: string, schema: z.ZodMiniType<T>): T | undefined {
  const value = parsed(object, key);
  return value === undefined ? undefined : schema.safeParse(value).data;
}

/** For a mapping whose fields may be anything. */
export function mappingAnnotation(object: Annotated, key: string): Record<string, unknown> | undefined {
  const value = parsed(object, key);
  return isRecord(value) ? value : undefined;
}

/** The manifest that `kubectl apply` last sent, without defaults. */
export const lastApplied = (object: Annotated) => mappingAnnotation(object, Annotation.lastApplied);

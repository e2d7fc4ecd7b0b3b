import { CLASS_TABLES } from "./class-fields.ts";
import { POOL_TABLE } from "./pool-fields.ts";
import type { Struct } from "./shape.ts";
import { POOL_VERSION } from "./stamp.ts";
import { hashStruct, UnhashableValue } from "./structure.ts";

/** `unhashable` says why, naming the field or the version. */
export type HashResult = { hash: string; unhashable?: undefined } | { hash?: undefined; unhashable: string };

function hashWith(table: Struct | undefined, version: string, path: string, value: unknown): HashResult {
  if (!table)
    return { unhashable: `hash version "${version}" is one that this version of aks-karpenter does not know` };
  try {
    return { hash: hashStruct(table, value ?? {}).toString() };
  } catch (error) {
    if (error instanceof UnhashableValue) return { unhashable: `${path}${error.path} ${error.message}` };
    throw error;
  }
}

/** Upstream's hash of a spec exactly as given: it adds no defaults and checks no bounds. */
export const hashClassSpec = (spec: unknown, version: string): HashResult =>
  hashWith(CLASS_TABLES.get(version), version, "spec", spec);

/** The same for a pool's `spec.template`. */
export const hashPoolTemplate = (template: unknown, version: string = POOL_VERSION): HashResult =>
  hashWith(version === POOL_VERSION ? POOL_TABLE : undefined, version, "spec.template", template);

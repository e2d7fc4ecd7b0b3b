// Upstream adds fields without changing the hash version. Its CRD does not say whether one counts in the hash, or how.
import { isDeepStrictEqual } from "node:util";
import { isRecord } from "../util/json.ts";
import { CLASS_TABLES } from "./class-fields.ts";
import { type HashResult, hashClassSpec, hashPoolTemplate } from "./hash.ts";
import { POOL_TABLE } from "./pool-fields.ts";
import type { Shape } from "./shape.ts";
import { CURRENT_VERSION } from "./stamp.ts";

/** Values by path, such as `kubelet.newField` or `localDNS.kubeDNSOverrides[cluster.local].newField`. */
export type UnknownFields = Record<string, unknown>;

export interface Separated {
  /** A copy without the unknown fields. */
  known: unknown;
  unknown: UnknownFields;
}

function separate(table: Shape | undefined, root: unknown): Separated {
  const unknown: [string, unknown][] = [];
  const knownPart = (shape: Shape | undefined, value: unknown, path: string): unknown => {
    if (shape?.kind === "list" && Array.isArray(value)) {
      const nameOf = (item: unknown, index: number) => {
        const name = shape.key && isRecord(item) && item[shape.key];
        return typeof name === "string" ? name : index;
      };
      return value.map((item, index) => knownPart(shape.item, item, `${path}[${nameOf(item, index)}]`));
    }
    if (shape?.kind !== "struct" || !isRecord(value)) return value;
    const known: Record<string, unknown> = {};
    for (const [key, child] of Object.entries(value)) {
      const field = shape.fields.find(({ json }) => json === key);
      const below = path ? `${path}.${key}` : key;
      if (field) known[key] = knownPart(field.shape, child, below);
      else if (child !== undefined) unknown.push([below, child]);
    }
    return known;
  };
  return { known: knownPart(table, root, ""), unknown: Object.fromEntries(unknown) };
}

/** Every hash version knows the same fields. */
export const separateClassSpec = (spec: unknown): Separated => separate(CLASS_TABLES.get(CURRENT_VERSION), spec);
export const separatePoolTemplate = (template: unknown): Separated => separate(POOL_TABLE, template);

/**
 * The hash of a spec as if it had no unknown fields. Only for comparing with a hash that Karpenter wrote: if they are
 * equal, that hash was made from these known fields. For a hash to write, see proof.ts.
 */
export function hashKnownClassFields(spec: unknown, version: string): HashResult {
  const whole = hashClassSpec(spec, version);
  return whole.hash === undefined ? hashClassSpec(separateClassSpec(spec).known, version) : whole;
}

export function hashKnownPoolFields(template: unknown, version: string): HashResult {
  const whole = hashPoolTemplate(template, version);
  return whole.hash === undefined ? hashPoolTemplate(separatePoolTemplate(template).known, version) : whole;
}

/** The paths of those `fields` that `others` lacks, or has at another value. */
export const fieldsUnlike = (fields: UnknownFields, others: UnknownFields): string[] =>
  Object.keys(fields).filter((path) => !Object.hasOwn(others, path) || !isDeepStrictEqual(fields[path], others[path]));

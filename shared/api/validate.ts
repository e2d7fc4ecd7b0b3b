import { isRecord } from "../util/json.ts";
import { type OpenApi, openApiOf, type Schema } from "./schema.ts";

export interface FieldProblem {
  /** Such as `spec.localDNS.kubeDNSOverrides[0].zone`. */
  field: string;
  message: string;
  /** What was there, unless it is a mapping or a list. */
  found?: unknown;
}

export interface UnknownField {
  field: string;
  /** The names that may stand in its place. */
  known: string[];
}

export interface Validation<T> {
  /** What would be stored; undefined when there are problems. */
  value: T | undefined;
  problems: FieldProblem[];
  pruned: UnknownField[];
}

const below = (path: string, step: PropertyKey) =>
  typeof step === "number" ? `${path}[${step}]` : `${path}${path && "."}${String(step)}`;

/** Drops null and unknown fields, and notes the unknown ones. A value of the wrong type is left for validation. */
function prune(value: unknown, form: OpenApi, path: string, pruned: UnknownField[]): unknown {
  const { items, properties, additionalProperties } = form as Record<string, Record<string, OpenApi> | undefined>;
  if (items && Array.isArray(value)) return value.map((item, index) => prune(item, items, below(path, index), pruned));
  if (!isRecord(value) || form.type !== "object") return value;
  const known = Object.keys(properties ?? {});
  return Object.fromEntries(
    Object.entries(value).flatMap(([key, entry]) => {
      const entryForm = known.includes(key) ? properties?.[key] : additionalProperties;
      if (entry === null || entry === undefined) return [];
      if (entryForm) return [[key, prune(entry, entryForm, below(path, key), pruned)]];
      pruned.push({ field: below(path, key), known });
      return [];
    }),
  );
}

/** What the API server does to a new object, without one: prune, default, validate. */
export function validate<T>(schema: Schema<T>, input: unknown): Validation<T> {
  const pruned: UnknownField[] = [];
  const { data, error } = schema.safeParse(prune(input, openApiOf(schema), "", pruned), { reportInput: true });
  const problems = (error?.issues ?? []).map(({ path, message, input }) => ({
    field: path.reduce(below, ""),
    message,
    found: typeof input === "object" && input !== null ? undefined : input,
  }));
  return { value: data, problems, pruned };
}

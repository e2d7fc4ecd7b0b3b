// The algorithm of Go's hashstructure (format 2, lists as sets, zero values skipped), on JSON and a table.
import { parseDurationNs } from "../api/duration.ts";
import { isRecord } from "../util/json.ts";
import { Fnv } from "./fnv.ts";
import { type Field, namePrefix, type Shape, type Struct } from "./shape.ts";

/** The path is filled in while the error travels up, so that a spec without a fault pays nothing for it. */
export class UnhashableValue extends Error {
  path = "";
}

function refuse(problem: string): never {
  throw new UnhashableValue(problem);
}

function below(step: string, error: unknown): unknown {
  if (error instanceof UnhashableValue) error.path = step + error.path;
  return error;
}

const withField = (struct: Fnv, prefix: Fnv, value: Fnv): Fnv => new Fnv().hash(prefix.copy().hash(value).xor(struct));

const DURATION_SEED = new Fnv().text("Duration");
const NILLABLE_DURATION_SEED = new Fnv().text("NillableDuration");
const DURATION_FIELD = namePrefix("Duration");

const hashText = (value: unknown): Fnv =>
  typeof value === "string" ? new Fnv().text(value) : refuse("is not a string");

const nanoseconds = (value: unknown): bigint =>
  (typeof value === "string" ? parseDurationNs(value) : undefined) ?? refuse("is not a duration that Go can read");

function hashDuration(value: unknown): Fnv {
  const count = nanoseconds(value);
  return count === 0n ? DURATION_SEED : withField(DURATION_SEED, DURATION_FIELD, new Fnv().int64(count));
}

function hashInt64(value: unknown): Fnv {
  // A number beyond 2^53 may have been rounded when it was read.
  const exact = typeof value === "number" && Number.isSafeInteger(value) ? BigInt(value) : value;
  if (typeof exact !== "bigint" || BigInt.asIntN(64, exact) !== exact) refuse("is not an exact 64-bit whole number");
  return new Fnv().int64(exact);
}

function hashList(item: Shape, value: unknown): Fnv {
  if (!Array.isArray(value)) refuse("is not a list");
  const sum = new Fnv(0, 0);
  for (let index = 0; index < value.length; index++) {
    try {
      sum.xor(hashValue(item, value[index]));
    } catch (error) {
      throw below(`[${index}]`, error);
    }
  }
  return sum;
}

function hashMap(value: unknown): Fnv {
  if (!isRecord(value)) refuse("is not a mapping");
  const sum = new Fnv(0, 0);
  for (const key of Object.keys(value)) {
    const entry = value[key];
    if (typeof entry !== "string") throw below(`.${key}`, new UnhashableValue("is not a string"));
    sum.xor(namePrefix(key).hash(hashText(entry)));
  }
  return new Fnv().hash(sum);
}

/** Throws an `UnhashableValue`. The result may be shared, so it must not be fed further. */
export function hashStruct({ seed, fields, known }: Struct, value: unknown): Fnv {
  if (!isRecord(value)) refuse("is not a mapping");
  for (const key of Object.keys(value)) {
    if (known.has(key) || value[key] === undefined) continue;
    throw below(`.${key}`, new UnhashableValue("is a field that this version of aks-karpenter does not know"));
  }
  let hash = seed;
  for (const field of fields) {
    try {
      const part = hashField(field, value[field.json]);
      if (part) hash = withField(hash, field.prefix, part);
    } catch (error) {
      throw below(`.${field.json}`, error);
    }
  }
  return hash;
}

/** The hash of a field's value; undefined when the field is left out. */
export function hashField({ shape, inclusion }: Field, value: unknown): Fnv | undefined {
  if (value === undefined || value === null) return undefined;
  if (shape.kind === "nillableDuration" && value === "Never") return undefined;
  // Even a field that never counts is read: Go has no hash for an object that it cannot decode.
  const hash = hashValue(shape, value);
  if (inclusion === "always") return hash;
  const isZero = value === "" || hash === DURATION_SEED || (shape.kind === "struct" && hash === shape.seed);
  return inclusion === "never" || isZero ? undefined : hash;
}

function hashValue(shape: Shape, value: unknown): Fnv {
  switch (shape.kind) {
    case "string":
      return hashText(value);
    case "bool":
      return typeof value === "boolean" ? new Fnv().bytes(value ? 1 : 0, 1) : refuse("is not true or false");
    case "int32":
      if (typeof value !== "number" || (value | 0) !== value) refuse("is not a 32-bit whole number");
      return new Fnv().bytes(value, 4);
    case "int64":
      return hashInt64(value);
    case "duration":
      return hashDuration(value);
    case "nillableDuration":
      return withField(NILLABLE_DURATION_SEED, DURATION_FIELD, new Fnv().int64(nanoseconds(value)));
    case "list":
      return hashList(shape.item, value);
    case "map":
      return hashMap(value);
    case "struct":
      return hashStruct(shape, value);
    case "opaque":
      return new Fnv();
    case "unsupported":
      return refuse("is a field that this version of aks-karpenter cannot hash");
  }
}

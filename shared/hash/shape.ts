// The vocabulary of the field tables. Upstream hashes its Go structs, so their names, order and types all count.
import { Fnv } from "./fnv.ts";

export type Shape =
  | { kind: "string" | "bool" | "int32" | "int64" | "map" | "duration" | "nillableDuration" }
  /** A value that is never read, and one whose hash we cannot work out. */
  | { kind: "opaque" | "unsupported" }
  /** `key` names the items in a list of changes. */
  | { kind: "list"; item: Shape; key?: string }
  | Struct;

export interface Struct {
  kind: "struct";
  typeName: string;
  fields: Field[];
  known: Set<string>;
  /** The hash of the struct with no field. */
  seed: Fnv;
}

/** When a field that is present counts. Go skips zero values, but a pointer to one is not itself zero. */
export type Inclusion = "always" | "unlessZero" | "never";

export interface Field {
  json: string;
  goName: string;
  shape: Shape;
  inclusion: Inclusion;
  /** The first half of the field's name-and-value hash, which is the same every time. */
  prefix: Fnv;
}

export const STRING: Shape = { kind: "string" };
export const BOOL: Shape = { kind: "bool" };
export const INT32: Shape = { kind: "int32" };
export const INT64: Shape = { kind: "int64" };
export const MAP: Shape = { kind: "map" };
export const DURATION: Shape = { kind: "duration" };
export const NILLABLE_DURATION: Shape = { kind: "nillableDuration" };

export const listOf = (item: Shape, key?: string): Shape => ({ kind: "list", item, key });

export const namePrefix = (name: string): Fnv => new Fnv().hash(new Fnv().text(name));

export function struct(
  typeName: string,
  rows: [json: string, goName: string, shape: Shape, inclusion?: Inclusion][],
): Struct {
  const fields = rows.map(([json, goName, shape, inclusion = "always"]) => ({
    json,
    goName,
    shape,
    inclusion,
    prefix: namePrefix(goName),
  }));
  return {
    kind: "struct",
    typeName,
    fields,
    known: new Set(rows.map(([json]) => json)),
    seed: new Fnv().text(typeName),
  };
}

import { isInteger, parse, stringify } from "lossless-json";

// Only a number of 16 digits or more can lose precision. A match inside a string takes a far slower path, so what must
// follow a number is part of the pattern: a list of Nodes is sure to hold an image digest that starts with 16 digits.
const MAY_HOLD_INT64 = /[:,[]\s*-?\d{16,}\s*[,}\]]/;

function exactNumber(digits: string): number | bigint {
  const value = Number(digits);
  return isInteger(digits) && !Number.isSafeInteger(value) ? BigInt(digits) : value;
}

/** `JSON.parse`, except that an integer beyond 2^53 becomes a bigint: a rounded one would hash differently. */
export function parseJson(text: string): unknown {
  return MAY_HOLD_INT64.test(text) ? parse(text, undefined, exactNumber) : JSON.parse(text);
}

/** `JSON.stringify`, except that a bigint is written with all its digits. */
export function stringifyJson(value: unknown, indent?: number): string {
  try {
    return JSON.stringify(value, undefined, indent);
  } catch {
    return stringify(value, undefined, indent) ?? "null";
  }
}

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** JSON that we keep in an annotation. Anyone may have edited it, so what does not fit the schema counts as absent. */
export function parseJsonAs<T>(schema: { safeParse(value: unknown): { data?: T } }, text?: string): T | undefined {
  try {
    return text === undefined ? undefined : schema.safeParse(JSON.parse(text)).data;
  } catch {
    return undefined;
  }
}

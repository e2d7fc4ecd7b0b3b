// The parts of the JSON annotations in which the controller keeps what must outlive it.
import * as z from "zod";
import { isImageVersion } from "./versions.ts";

/** Milliseconds in memory, and readable on the object. */
export const time = z.codec(z.iso.datetime(), z.number(), {
  decode: (text) => Date.parse(text),
  encode: (ms) => new Date(ms).toISOString(),
});

export const version = z.string().refine(isImageVersion);

/** Undefined for one that is absent or damaged. */
export function parseNote<Schema extends z.ZodType>(schema: Schema, text = ""): z.infer<Schema> | undefined {
  try {
    return schema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

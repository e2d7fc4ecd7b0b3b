// The parts of the JSON annotations in which the controller keeps what must outlive it.
import * as z from "zod/mini";
import { isImageVersion } from "./versions.ts";

/** Milliseconds in memory, and readable on the object. */
export const time = z.codec(z.iso.datetime(), z.number(), {
  decode: (text) => Date.parse(text),
  encode: (ms) => new Date(ms).toISOString(),
});

export const version = z.string().check(z.refine(isImageVersion));

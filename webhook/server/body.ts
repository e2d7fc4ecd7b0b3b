import { finished } from "node:stream";
import express, { type RequestHandler } from "express";
import { RefusedRequest } from "../admission/refused-request.ts";

const MIB = 1024 * 1024;

/**
 * The API server takes requests of 3 MiB, and may write a character such as `<` as six.
 * A review holds that object, the stored one, and the record of who manages their fields.
 */
const LARGEST_BODY_BYTES = 24 * MIB;
/** Bodies up to this size are read however many others are under way. */
const ORDINARY_BODY_BYTES = 64 * 1024;

const tooLarge = () => new RefusedRequest("too_large", `the body is larger than ${LARGEST_BODY_BYTES / MIB} MiB`);

/** Puts the body's bytes in `request.body`. To bound memory, it holds no more than two of the largest at a time. */
export function bodyReader(): RequestHandler {
  const read = express.raw({ type: () => true, limit: LARGEST_BODY_BYTES, inflate: false });
  let reservedBytes = 0;
  return (request, response, next) => {
    // The API server always states the length. A body without one may turn out to be of any size.
    const bytes = Number(request.headers["content-length"] ?? LARGEST_BODY_BYTES);
    // express.raw would refuse it too, but only after receiving all of it.
    if (bytes > LARGEST_BODY_BYTES) throw tooLarge();
    if (bytes > ORDINARY_BODY_BYTES) {
      if (reservedBytes + bytes > 2 * LARGEST_BODY_BYTES) {
        throw new RefusedRequest("overloaded", "too many large requests are under way; try again");
      }
      reservedBytes += bytes;
      finished(response, () => {
        reservedBytes -= bytes;
      });
    }
    read(request, response, (error) => next(error?.status === 413 ? tooLarge() : error));
  };
}

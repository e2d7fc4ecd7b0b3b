import type { IncomingMessage } from "node:http";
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

/** Reads bodies, holding no more than two of the largest at a time. */
export function bodyReader(): (request: IncomingMessage) => Promise<Buffer> {
  let heldBytes = 0;
  return async (request) => {
    if (Number(request.headers["content-length"]) > LARGEST_BODY_BYTES) throw tooLarge();
    const chunks: Buffer[] = [];
    let size = 0;
    try {
      await new Promise<void>((resolve, reject) => {
        const take = (chunk: Buffer) => {
          chunks.push(chunk);
          size += chunk.length;
          heldBytes += chunk.length;
          const refusal = refusalAt(size, heldBytes);
          if (!refusal) return;
          request.off("data", take);
          reject(refusal);
        };
        request.on("data", take).on("end", resolve).on("error", reject);
      });
      return Buffer.concat(chunks, size);
    } finally {
      heldBytes -= size;
    }
  };
}

function refusalAt(size: number, heldBytes: number): RefusedRequest | undefined {
  if (size > LARGEST_BODY_BYTES) return tooLarge();
  if (size <= ORDINARY_BODY_BYTES || heldBytes <= 2 * LARGEST_BODY_BYTES) return undefined;
  return new RefusedRequest("overloaded", "too many large requests are under way; try again");
}

import { UserError } from "../../util/errors.ts";

const MOST_BYTES = 65_535;

export function encodeCustomData(content: Buffer): string {
  if (content.length <= MOST_BYTES) return content.toString("base64");
  throw new UserError(
    `the node's custom data has ${content.length} bytes, and Azure takes ${MOST_BYTES}: use fewer labels, taints or sysctls`,
  );
}

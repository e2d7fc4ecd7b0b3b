import { ensureBinaries } from "../../plugin/sandbox/binaries/ensure.ts";

export const installer = { env: process.env, progress: (step) => process.stderr.write(`${step}\n`) };

/** Installing is the one step that needs the network, so it happens here, before the socket guard is up. */
export default async function setup() {
  process.env.SANDBOX_BINARIES = JSON.stringify(await ensureBinaries(installer));
}

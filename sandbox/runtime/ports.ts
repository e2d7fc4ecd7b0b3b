import { randomInt } from "node:crypto";
import { once } from "node:events";
import { createServer, type Server } from "node:net";
import { UserError } from "../../shared/util/errors.ts";

export const LOOPBACK = "127.0.0.1";

// Below the range from which systems number outgoing connections, so that none can take a port of ours.
const FIRST_PORT = 20_000;
const BLOCK_SIZE = 8;
const BLOCKS = 1200;
const MOST_ATTEMPTS = 100;

/**
 * Reserves a port for each name for as long as `holder` listens, restarts of their users included.
 * Ports come in blocks, and whoever listens on the first port of a block owns all of it.
 */
export async function reservePorts<Name extends string>(
  holder: Server,
  names: readonly Name[],
): Promise<Record<Name | "holder", number>> {
  for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
    const first = FIRST_PORT + randomInt(BLOCKS) * BLOCK_SIZE;
    if (!(await tryListening(holder, first))) continue;
    const ports = names.map((name, index) => [name, first + 1 + index] as const);
    const free = await Promise.all(ports.map(([, port]) => isFree(port)));
    if (free.every(Boolean)) return { holder: first, ...(Object.fromEntries(ports) as Record<Name, number>) };
    await once(holder.close(), "close");
  }
  throw new UserError(`found no free ports on ${LOOPBACK} from ${FIRST_PORT} up; take other sandboxes down`);
}

const tryListening = (server: Server, port: number): Promise<boolean> =>
  once(server.listen(port, LOOPBACK), "listening").then(
    () => true,
    () => false,
  );

async function isFree(port: number): Promise<boolean> {
  const probe = createServer();
  if (!(await tryListening(probe, port))) return false;
  await once(probe.close(), "close");
  return true;
}

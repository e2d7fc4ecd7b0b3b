import pLimit from "p-limit";
import { type Clock, SECOND } from "./clock.ts";

/** A request that is slower than this gives up its place, so that a few which hang cannot hold up all others. */
const LONGEST_TURN_MS = SECOND;

export type ConcurrencyLimit = <T>(send: () => Promise<T>) => Promise<T>;

/**
 * Lets `places` requests start at a time, in order of arrival. Without it a burst opens a connection for each request,
 * and the TLS handshakes starve the process.
 * Not `maxSockets`: it queues a write after the leadership check, so the write could be sent after the lease is lost.
 */
export function concurrencyLimit(places: number, clock: Clock): ConcurrencyLimit {
  const limit = pLimit(places);
  const enter = () =>
    new Promise<() => void>((entered) => void limit(() => new Promise<void>((leave) => entered(leave))));
  return async (send) => {
    const leave = await enter();
    const cancel = clock.after(LONGEST_TURN_MS, leave);
    try {
      return await send();
    } finally {
      cancel();
      leave();
    }
  };
}

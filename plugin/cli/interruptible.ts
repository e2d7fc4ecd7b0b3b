import { UserError } from "../../shared/util/errors.ts";
import type { Context } from "./context.ts";

/**
 * Makes the writes one after another. However it ends, by Ctrl-C or a failure too, `report` is given the results of
 * those that were made. A write that has begun is always waited for.
 */
export async function writeInTurn<Result>(
  context: Context,
  writes: readonly (() => Promise<Result>)[],
  report: (done: Result[]) => Promise<void> | void,
): Promise<Result[]> {
  const done: Result[] = [];
  const interrupted = context.host.interrupted();
  try {
    for (const write of writes) {
      if (interrupted.aborted)
        throw new UserError(`interrupted after ${done.length} of ${writes.length}; run the command again for the rest`);
      done.push(await write());
    }
    return done;
  } finally {
    if (done.length > 0 || writes.length === 0) await report(done);
  }
}

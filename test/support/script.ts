// What the long runs that are started by hand, the benchmarks and the soak, have in common.
import yargs from "yargs";
import { messageOf } from "../../shared/util/errors.ts";
import { installedBinaries } from "./binaries.ts";
import { confineToLoopback } from "./guard.ts";

/** A parser for the flags of `npm run NAME`. */
export const flagsOf = (name: string) =>
  yargs(process.argv.slice(2))
    .scriptName(`npm run ${name} --`)
    .fail((message) => {
      process.stderr.write(`${message}; see npm run ${name} -- --help\n`);
      process.exit(2);
    })
    .strict()
    .version(false);

/** Runs `main` under the socket guard. Exits with 1 if it returns false, and with 2 if it throws. */
export async function runConfined(main: () => Promise<boolean>): Promise<void> {
  // Installing is the one step that may need the network, so it comes before the socket guard.
  process.env.SANDBOX_BINARIES = JSON.stringify(await installedBinaries());
  const assertStayedOnLoopback = confineToLoopback();
  // A sandbox sees that this process has gone, and removes itself.
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(130));
  process.on("exit", assertStayedOnLoopback);
  try {
    process.exitCode = (await main()) ? 0 : 1;
  } catch (error) {
    process.stderr.write(`error: ${messageOf(error)}\n`);
    process.exitCode = 2;
  }
}

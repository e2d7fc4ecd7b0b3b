import type { Argv } from "yargs";
import { ask } from "../../../sandbox/remote.ts";
import { defineCommand } from "../../cli/command.ts";
import { dirFlag, folderOf } from "./flags/dir.ts";

/** Which process to end, and how. */
export const componentOptions = (parser: Argv) =>
  parser
    .positional("component", {
      choices: ["controller", "webhook", "observer", "apiserver"] as const,
      demandOption: true,
    })
    .options({ ...dirFlag, kill: { type: "boolean", describe: "End it with SIGKILL, as in a crash" } });

export default defineCommand({
  usage: "restart <component>",
  describe: "Restart one process, and return when it is ready",
  options: componentOptions,
  examples: [["sandbox restart controller --kill", "See the controller recover from a crash"]],
  async run(args, context) {
    await ask(folderOf(args, context), "restart", { name: args.component, kill: args.kill });
    context.line(`The ${args.component} has restarted.`);
  },
});

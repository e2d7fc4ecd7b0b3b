import { defineCommand } from "../../command.ts";
import { dirFlag, folderOf } from "../../sandbox/dir-flag.ts";
import { ask } from "../../sandbox/remote.ts";

const RESTARTABLE = ["controller", "webhook", "apiserver"] as const;

export default defineCommand({
  usage: "restart <component>",
  describe: "Restart one process, and return when it is ready",
  options: (parser) =>
    parser
      .positional("component", { choices: RESTARTABLE, demandOption: true, describe: "What to restart" })
      .options({ ...dirFlag, kill: { type: "boolean", describe: "End it with SIGKILL, as in a crash" } }),
  examples: [["sandbox restart controller --kill", "See the controller recover from a crash"]],
  async run(args, context) {
    await ask(folderOf(args, context), "restart", { name: args.component, kill: args.kill });
    context.line(`The ${args.component} has restarted.`);
  },
});

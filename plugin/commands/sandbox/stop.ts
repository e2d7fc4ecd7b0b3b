import { ask } from "../../../sandbox/remote.ts";
import { defineCommand } from "../../cli/command.ts";
import { folderOf } from "./flags/dir.ts";
import { componentOptions } from "./restart.ts";

export default defineCommand({
  usage: "stop <component>",
  describe: "Stop one process until it is restarted",
  options: componentOptions,
  examples: [["sandbox stop webhook", "See that writes go through without the webhook"]],
  async run(args, context) {
    await ask(folderOf(args, context), "stop", { name: args.component, kill: args.kill });
    context.line(`The ${args.component} has stopped; \`sandbox restart ${args.component}\` starts it again.`);
  },
});

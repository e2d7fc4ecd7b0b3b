import { takeDown } from "../../../sandbox/remote.ts";
import { defineCommand } from "../../cli/command.ts";
import { dirFlag, folderOf } from "./flags/dir.ts";

export default defineCommand({
  usage: "down",
  describe: "End a sandbox and remove its files",
  options: (parser) => parser.options(dirFlag),
  examples: [["sandbox down --dir /tmp/try", "End the sandbox in /tmp/try"]],
  async run(args, context) {
    const folder = folderOf(args, context);
    context.line((await takeDown(folder)) ? "The sandbox is down." : `No sandbox was running in ${folder.dir}.`);
  },
});

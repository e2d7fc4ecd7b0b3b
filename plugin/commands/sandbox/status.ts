import { ask, isRunning } from "../../../sandbox/remote.ts";
import { Refusal } from "../../../shared/util/errors.ts";
import { defineCommand, outputFlags } from "../../cli/command.ts";
import { dirFlag, folderOf } from "./flags/dir.ts";

export default defineCommand({
  usage: "status",
  describe: "Show a sandbox's processes; exit 1 unless all are ready",
  options: (parser) => parser.options({ ...dirFlag, ...outputFlags }),
  examples: [["sandbox status -o wide", "Also show where each one logs"]],
  async run(args, context) {
    const folder = folderOf(args, context);
    const items = (await isRunning(folder)) ? await ask(folder, "status") : [];
    await context.print({
      items,
      columns: [
        { header: "NAME", value: (item) => item.name },
        { header: "STATE", value: (item) => item.state },
        { header: "PID", value: (item) => item.pid },
        { header: "EXITS", value: (item) => item.exits },
        { header: "URL", value: (item) => item.url },
        { header: "LOG", value: (item) => item.log, wide: true },
      ],
    });
    if (items.length === 0) throw new Refusal(`No sandbox is running in ${folder.dir}; \`sandbox up\` starts one.`);
    const ailing = items.find((item) => item.state !== "Ready");
    if (ailing) throw new Refusal(`${ailing.name} is not ready; see ${ailing.log}`);
  },
});

import { defineCommand, dryRunFlag, outputFlags } from "../../../cli/command.ts";
import { dirFlag } from "../flags/dir.ts";
import { connect, report } from "./connect.ts";

export default defineCommand({
  usage: "delete-vm <name>",
  describe: "Make a VM vanish, as a spot eviction does",
  options: (parser) =>
    parser
      .positional("name", { type: "string", demandOption: true, describe: "The VM's name, which is also its Node's" })
      .options({ ...dryRunFlag, ...dirFlag, ...outputFlags }),
  examples: [["sandbox azure delete-vm aks-web", "Take away the VM of the claim web"]],
  async run(args, context) {
    const vm = await (await connect(args, context)).deleteVm(args.name, { dryRun: args.dryRun });
    await report(context, args, [vm], `VM ${vm.name} deleted`);
  },
});

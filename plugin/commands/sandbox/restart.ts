import type { Argv } from "yargs";
import { ask } from "../../../sandbox/remote.ts";
import { UserError } from "../../../shared/util/errors.ts";
import { defineCommand } from "../../cli/command.ts";
import { dirFlag, folderOf } from "./flags/dir.ts";
import { fullVersion, versionFlag } from "./flags/version.ts";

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
  options: (parser) => componentOptions(parser).options(versionFlag),
  examples: [
    ["sandbox restart controller --kill", "See the controller recover from a crash"],
    ["sandbox restart controller --kubernetes-version 1.34.3", "Act out an upgrade, until its next restart"],
  ],
  async run(args, context) {
    const version = fullVersion(args.kubernetesVersion);
    if (version && args.component !== "controller")
      throw new UserError("only the controller takes --kubernetes-version");
    const env = version ? { KUBERNETES_VERSION_OVERRIDE: version } : undefined;
    await ask(folderOf(args, context), "restart", { name: args.component, kill: args.kill, env });
    context.line(`The ${args.component} has restarted.`);
  },
});

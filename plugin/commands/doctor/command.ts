import { Refusal } from "../../../shared/util/errors.ts";
import { defineCommand, outputFlags } from "../../cli/command.ts";
import { namespaceFlag } from "../../cli/installation.ts";
import { CHECK_NAMES } from "./checks.ts";
import { printReport, tally } from "./report.ts";
import { runCheck } from "./run.ts";
import { Examination } from "./support/examination.ts";
import { plannedVariables } from "./support/planned-variables.ts";

export default defineCommand({
  usage: "doctor [checks..]",
  describe: "Check the installation and say how to fix it. It changes nothing, and exits with 1 if a check fails.",
  options: (parser) =>
    parser
      .positional("checks", {
        type: "string",
        array: true,
        choices: CHECK_NAMES,
        describe: "Checks to run, if not all",
      })
      .options({
        namespace: { ...namespaceFlag.namespace, describe: "Where our programs are, if they have no Deployment" },
        takeover: { type: "boolean", describe: "Also check that our controller could take over from upstream now" },
        values: {
          alias: "f",
          type: "string",
          requiresArg: true,
          describe: "Chart values with the settings of a controller that is not installed yet",
        },
        ...outputFlags,
      }),
  examples: [
    ["doctor", "Is everything in order?"],
    ["doctor webhook webhook-ca -o json", "Only the webhook, for a monitor"],
    ["doctor --takeover -f values.yaml", "With upstream still running: what would a takeover break?"],
  ],
  async run({ checks = [], namespace, takeover, values, output }, context) {
    const planned = values === undefined ? undefined : await plannedVariables(values, context);
    const kube = await context.kube();
    // Without a cluster there is one thing to say, not one for each check.
    await kube.serverVersion();

    const examination = new Examination(context, kube, namespace, planned);
    const isByDefault = (name: string) => (name === "takeover" ? takeover : checks.length === 0);
    const chosen = CHECK_NAMES.filter((name) => isByDefault(name) || checks.includes(name));
    const pending = new Set(chosen);
    const results = await Promise.all(
      chosen.map(async (name) => {
        const result = await runCheck(name, examination);
        pending.delete(name);
        context.progress(`Checking ${[...pending].join(", ")}`);
        return result;
      }),
    );

    if (context.isStructured) await context.document({ items: results });
    else printReport(context, results, { allDetails: output === "wide" });
    const summary = (context.isStructured ? "" : "\n") + tally(results);
    if (results.some(({ status }) => status === "failed")) throw new Refusal(summary);
    context.note(summary);
  },
});

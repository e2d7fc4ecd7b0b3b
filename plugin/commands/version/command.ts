import { VERSION } from "../../../shared/util/version.ts";
import { defineCommand, outputFlags } from "../../cli/command.ts";

export default defineCommand({
  usage: "version",
  describe: "Print the version",
  options: (parser) => parser.options(outputFlags),
  examples: [["version -o json", "The version, for a script"]],
  run: (_, context) =>
    context.print({
      items: [{ name: "aks-karpenter", version: VERSION }],
      columns: [
        { header: "NAME", value: (item) => item.name },
        { header: "VERSION", value: (item) => item.version },
      ],
    }),
});

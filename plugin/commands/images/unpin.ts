import { ImageAnnotation } from "../../../shared/provider/images/policy.ts";
import { defineCommand } from "../../cli/command.ts";
import { oneClassName } from "../../cli/names.ts";
import { changeFlags, changeImages } from "./change.ts";

export default defineCommand({
  usage: "unpin <class>",
  describe: "Let a class follow AKS's latest images again",
  options: (parser) =>
    parser
      .positional("class", { ...oneClassName, demandOption: true, describe: "An AKSNodeClass" })
      .options(changeFlags),
  examples: [["images unpin default --dry-run", "How many nodes it would replace"]],
  run: (args, context) =>
    changeImages(context, args, {
      action: `unpin ${args.class}`,
      names: [args.class],
      annotate: () => ({ [ImageAnnotation.pin]: undefined, [ImageAnnotation.ownImages]: undefined }),
    }),
});

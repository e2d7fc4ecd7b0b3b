import { ImageAnnotation } from "../../../shared/provider/images/policy.ts";
import { defineCommand } from "../../cli/command.ts";
import { changeFlags, changeImages } from "./change.ts";

export default defineCommand({
  usage: "refresh [classes..]",
  describe: "Make the controller look at the galleries again",
  options: (parser) =>
    parser
      .positional("classes", {
        type: "string",
        array: true,
        describe: "Only these; with none, every image cache is emptied",
      })
      .options(changeFlags),
  examples: [
    ["images refresh --dry-run", "How many nodes the newest images would replace"],
    ["images refresh canary", "Move one class to the newest images before the others"],
  ],
  run: ({ classes = [], ...args }, context) =>
    changeImages(context, args, {
      action: "refresh images",
      names: classes,
      // Emptying the caches also gives images that once failed to launch another chance.
      annotate: () => (classes.length > 0 ? {} : { [ImageAnnotation.unlaunchable]: undefined }),
    }),
});

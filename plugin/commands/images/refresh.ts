import { ImageAnnotation, Request } from "../../../shared/provider/images/policy.ts";
import { UserError } from "../../../shared/util/errors.ts";
import { defineCommand } from "../../cli/command.ts";
import { classNames } from "../../cli/names.ts";
import { changeFlags, changeImages } from "./change.ts";

export default defineCommand({
  usage: "refresh [classes..]",
  describe: "Make the controller look at the galleries again",
  options: (parser) =>
    parser
      .positional("classes", { ...classNames, describe: "Only these; with none, every image cache is emptied" })
      .options({
        "retry-bad": { type: "boolean", describe: "Also try again the versions that these classes marked bad" },
        ...changeFlags,
      }),
  examples: [
    ["images refresh --dry-run", "How many nodes the newest images would replace"],
    ["images refresh canary", "Have the first ring take up the newest images now"],
    ["images refresh canary --retry-bad", "Give a version that was marked bad another chance"],
  ],
  run: ({ classes = [], ...args }, context) => {
    if (args.retryBad && classes.length === 0) throw new UserError("--retry-bad needs the name of a class");
    return changeImages(context, args, {
      action: "refresh images",
      names: classes,
      request: classes.length === 0 ? Request.flush : args.retryBad ? Request.retry : undefined,
      // Emptying the caches also gives images that once failed to launch another chance.
      annotate: () => (classes.length > 0 ? {} : { [ImageAnnotation.unlaunchable]: undefined }),
    });
  },
});

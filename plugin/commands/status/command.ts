import { allContextsFlag, defineCommand, outputFlags, snapshotFlag } from "../../cli/command.ts";
import { warnAll } from "../../output/layout.ts";
import { printStatus } from "./print.ts";
import { summarize } from "./summary.ts";

export default defineCommand({
  usage: "status",
  describe: "Show classes, pools, images and drift on one screen",
  options: (parser) => parser.options({ ...outputFlags, ...snapshotFlag, ...allContextsFlag }),
  examples: [
    ["status", "How is the cluster doing, and who manages it?"],
    ["status -o wide", "With hashes, image policies and image IDs"],
    ["status --all-contexts", "Every cluster in the kubeconfig"],
  ],
  async run(_, context) {
    const now = context.clock.now();
    context.progress("Reading the cluster");
    const state = await (await context.cluster()).read();
    const [summary, { ownership }] = [summarize(state, now), state];

    const { pools, ...rest } = summary;
    if (context.isStructured)
      await context.document({ items: pools, mode: ownership.mode, because: ownership.reason, ...rest });
    else printStatus(context, summary, ownership);
    warnAll(context, summary.warnings);
  },
});

import type { ImageVersion } from "../../../../sandbox/azure/control-api.ts";
import { DAY } from "../../../../shared/util/clock.ts";
import { UserError } from "../../../../shared/util/errors.ts";
import { count } from "../../../../shared/util/words.ts";
import { defineCommand, dryRunFlag, outputFlags } from "../../../cli/command.ts";
import { age } from "../../../output/text.ts";
import { dirFlag } from "../flags/dir.ts";
import { connect, report } from "./connect.ts";

const writeFlags = {
  definition: {
    type: "string",
    array: true,
    nargs: 1,
    describe: "Only this image definition; repeatable (default: all)",
  },
  ...dryRunFlag,
  ...dirFlag,
  ...outputFlags,
} as const;

const OUTCOMES = { delete: "deleted", exclude: "excluded from latest", "end-of-life": "past its end of life" } as const;

function summary(images: ImageVersion[], outcome: string): string {
  const where = images.length === 1 ? images[0]?.definition : count(images.length, "definition");
  return `version ${images[0]?.version} of ${where} ${outcome}`;
}

export const images = defineCommand({
  usage: "images [definition]",
  describe: "List the galleries' image versions",
  options: (parser) =>
    parser
      .positional("definition", { type: "string", describe: "Only this one" })
      .options({ ...dirFlag, ...outputFlags }),
  examples: [["sandbox azure images 2404gen2containerd", "The versions of Ubuntu 24.04, newest first"]],
  run: async (args, context) =>
    context.print({
      items: await (await connect(args, context)).images(args.definition),
      columns: [
        { header: "DEFINITION", value: (image) => image.definition },
        { header: "VERSION", value: (image) => image.version },
        { header: "AGE", value: (image) => age(context.clock.now() - Date.parse(image.publishedDate)) },
        { header: "EXCLUDED", value: (image) => image.excludeFromLatest },
        { header: "END OF LIFE", value: (image) => image.endOfLifeDate.slice(0, 10) },
      ],
      whenEmpty: "Every version has been withdrawn.",
    }),
});

// These two turn off the plugin's own --version, which would print, change nothing and exit 0.
export const publishImage = defineCommand({
  usage: "publish-image [version]",
  describe: "Release a node image version",
  options: (parser) =>
    parser
      .version(false)
      .positional("version", { type: "string", describe: "Such as 202601.19.0 (default: named after its date)" })
      .options({
        "age-days": { type: "number", requiresArg: true, default: 0, describe: "Date it this many days back" },
        ...writeFlags,
      }),
  examples: [
    ["sandbox azure publish-image", "A new version of every image"],
    ["sandbox azure publish-image --definition V3gen2", "Of Azure Linux 3 only"],
  ],
  async run(args, context) {
    const { version, definition: definitions, ageDays, dryRun } = args;
    if (!(ageDays >= 0 && ageDays * DAY < context.clock.now()))
      throw new UserError("--age-days takes a number of days, such as 7");
    const published = await (await connect(args, context)).publishImage({ version, definitions, ageDays, dryRun });
    await report(context, args, published, summary(published, "published"));
  },
});

export const withdrawImage = defineCommand({
  usage: "withdraw-image <version>",
  describe: "Recall a node image version",
  options: (parser) =>
    parser
      .version(false)
      .positional("version", { type: "string", demandOption: true, describe: "Such as 202601.19.0" })
      .options({
        how: {
          choices: ["delete", "exclude", "end-of-life"],
          default: "delete",
          describe: "Only a deleted version fails a launch",
        } as const,
        ...writeFlags,
      }),
  examples: [["sandbox azure withdraw-image 202601.19.0", "Delete it from every gallery"]],
  async run(args, context) {
    const { version, definition: definitions, how, dryRun } = args;
    const withdrawn = await (await connect(args, context)).withdrawImage({ version, definitions, how, dryRun });
    await report(context, args, withdrawn, summary(withdrawn, OUTCOMES[how]));
  },
});

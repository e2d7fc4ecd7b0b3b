import { CATALOGUE } from "./catalogue.ts";
import { type Command, type Described, nameOf } from "./command.ts";
import { wrap } from "./output/text.ts";

export const PROGRAM = "kubectl aks-karpenter";

const ROOT: Described = {
  usage: "",
  describe: "See and control what replaces your AKS nodes.",
  examples: [
    ["drift", "Why is each node being replaced?"],
    ["diff -f nodeclass.yaml", "What would this edit replace?"],
  ],
};

/** As kubectl lays them out; yargs' own two columns break commands in the middle. */
export const formatExamples = (examples: Described["examples"]): string =>
  `Examples:\n${examples.map(([command, purpose]) => `  # ${purpose}\n  ${PROGRAM} ${command}`).join("\n\n")}`;

/** The list of commands, if `args` ask for help on the plugin or on a group. yargs' repeats our long name on each line. */
export function overviewFor(args: string[], loaded: Command[], width: number): string | undefined {
  const path = args.filter((arg) => !["--help", "-h", "help"].includes(arg));
  if (path.length === 0) return formatOverview(ROOT, [], Object.entries(CATALOGUE), width);
  let commands: Command[] | undefined = loaded;
  let group: Command | undefined;
  for (const name of path) {
    group = commands?.find((command) => nameOf(command) === name);
    commands = group && "commands" in group ? group.commands : undefined;
  }
  if (!group || !commands || path.length === args.length) return undefined;
  const summaries = commands.map((command): [string, string] => [nameOf(command), command.describe]);
  return formatOverview(group, path, summaries, width);
}

function formatOverview(
  { describe, examples }: Described,
  path: string[],
  summaries: [string, string][],
  width: number,
) {
  const indent = Math.max(...summaries.map(([name]) => name.length)) + 4;
  const rows = summaries.map(
    ([name, summary]) =>
      `  ${name}`.padEnd(indent) + wrap(summary, width - indent).replaceAll("\n", `\n${" ".repeat(indent)}`),
  );
  const usage = [PROGRAM, ...path, "<command>"].join(" ");
  const more = `\`${usage} --help\` shows a command's flags.`;
  return [usage, wrap(describe, width), `Commands:\n${rows.join("\n")}`, formatExamples(examples), more].join("\n\n");
}

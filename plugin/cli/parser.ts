import yargs, { type Argv } from "yargs";
import { UserError } from "../../shared/util/errors.ts";
import { VERSION } from "../../shared/util/version.ts";
import { type Command, nameOf } from "./command.ts";
import { Context, type GlobalArgs, globalFlags, type Host } from "./context.ts";
import { PROGRAM } from "./help.ts";
import { findMistake, PARSING } from "./usage-error.ts";

/** Parts of yargs that its type declarations leave out. */
type Parser = Argv & {
  getOptions(): { array: string[]; key: Record<string, boolean> };
  getInternalMethods(): { getUsageInstance(): { cacheHelpMessage(): void } };
};

/** Parses the command line and runs what it names, which is among `loaded` unless it is misspelt. */
export async function parseAndRun(
  args: string[],
  catalogue: Record<string, string>,
  loaded: Command[],
  host: Host,
): Promise<void> {
  const parser = yargs()
    .scriptName(PROGRAM)
    .parserConfiguration(PARSING)
    .detectLocale(false)
    .options(globalFlags)
    .version(VERSION)
    .help(false)
    .strict()
    .demandCommand(1, "name a command")
    .exitProcess(false) as Argv as Parser;
  // yargs lays out a command's help on every run, in case the command should ask for it. None of ours does.
  parser.getInternalMethods().getUsageInstance().cacheHelpMessage = () => {};
  parser.middleware((flags) => keepLastOfRepeated(flags, parser), true);
  const words = asKubectlReads(args);
  parser.fail((message, error) => {
    if (error && error.name !== "YError") throw error;
    const complaint = (message ?? error.message).replace(/\s+/g, " ");
    throw new UserError(findMistake(words, Object.keys(catalogue), loaded) ?? `${complaint}; see --help`);
  });

  // With no command at all, yargs would accept any word.
  for (const name of Object.keys(catalogue)) {
    if (!loaded.some((command) => nameOf(command) === name)) parser.command(name, false);
  }
  for (const command of loaded) register(command, parser, host);
  await parser.parseAsync(words);
}

function register(command: Command, parser: Argv, host: Host): void {
  const { usage, describe } = command;
  if ("commands" in command) {
    parser.command(usage, describe, (group) => {
      for (const each of command.commands) register(each, group, host);
      group.demandCommand(1, `${usage} needs one of: ${command.commands.map(nameOf).join(", ")}`);
    });
    return;
  }
  parser.command(
    usage,
    describe,
    (flags) => command.options(flags),
    async (args) => {
      const context = new Context(host, args as GlobalArgs);
      await command.run(args, context).finally(() => context.progress());
    },
  );
}

/** Left alone, yargs would see five flags in `-ojson`, and no file in `-f -`. */
function asKubectlReads(args: string[]): string[] {
  const split = args.flatMap((arg) => /^(-[fklnos])([^=].*)$/.exec(arg)?.slice(1) ?? [arg]);
  const namesStdin = (at: number) => /^(-f|--filename|--values|--base)$/.test(split[at] ?? "") && split[at + 1] === "-";
  return split.flatMap((arg, at) => (namesStdin(at) ? [`${arg}=-`] : namesStdin(at - 1) ? [] : [arg]));
}

/** As in kubectl, the last of a repeated flag wins, unless the flag takes a list. */
function keepLastOfRepeated(flags: Record<string, unknown>, parser: Parser): void {
  const { array, key } = parser.getOptions();
  const listValues = new Set(array.map((name) => JSON.stringify(flags[name])));
  for (const [name, value] of Object.entries(flags)) {
    const isFlag = name !== "_" && name !== "--" && (name in key || /[A-Z]|^.$/.test(name));
    if (isFlag && Array.isArray(value) && !listValues.has(JSON.stringify(value))) flags[name] = value.at(-1);
  }
}

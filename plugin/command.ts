import type { ArgumentsCamelCase, Argv, Options } from "yargs";
import type { Context, GlobalArgs } from "./context.ts";

/** Runs a command's body with a context made from the parsed flags. */
export type Invoke = (args: GlobalArgs, run: (context: Context) => Promise<void>) => Promise<void>;

export interface Command {
  /** With its positionals, as yargs writes them: `rehash [names..]`. */
  usage: string;
  describe: string;
  /** Adds the command to `parser`. */
  register(parser: Argv, invoke: Invoke): void;
}

interface Definition<Args> {
  usage: string;
  describe: string;
  options(parser: Argv): Argv<Args>;
  /** What to type after `kubectl aks-karpenter`, and what it does. */
  examples: [command: string, purpose: string][];
  /** Throw a `Refusal` to exit with 1; any other error exits with 2. */
  run(args: ArgumentsCamelCase<Args>, context: Context): Promise<void>;
}

export function defineCommand<Args>({ usage, describe, options, examples, run }: Definition<Args>): Command {
  return {
    usage,
    describe,
    register: (parser, invoke) =>
      parser.command(
        usage,
        describe,
        (command) => options(command).epilogue(formatExamples(examples)),
        (args) => invoke(args as GlobalArgs, (context) => run(args, context)),
      ),
  };
}

/** A command that only holds others, such as `images`. */
export function defineGroup(
  group: Pick<Definition<never>, "usage" | "describe" | "examples"> & { commands: Command[] },
): Command {
  const { usage, describe, examples, commands } = group;
  const names = commands.map((command) => command.usage.split(" ")[0]).join(", ");
  return {
    usage,
    describe,
    register: (parser, invoke) =>
      parser.command(usage, describe, (subcommands) => {
        for (const command of commands) command.register(subcommands, invoke);
        subcommands.demandCommand(1, `${usage} needs one of: ${names}`).epilogue(formatExamples(examples));
      }),
  };
}

/** As kubectl lays them out; yargs' own two columns break commands in the middle. */
export const formatExamples = (examples: Definition<never>["examples"]): string =>
  `Examples:\n${examples.map(([command, purpose]) => `  # ${purpose}\n  $0 ${command}`).join("\n\n")}`;

export const OUTPUT_FORMATS = ["table", "wide", "json", "yaml"] as const;

/** For a command that prints data: `parser.options(outputFlags)`. */
export const outputFlags = {
  output: { alias: "o", type: "string", choices: OUTPUT_FORMATS, default: "table", describe: "Output format" },
  "no-headers": { type: "boolean", describe: "Leave out the header row" },
} as const satisfies Record<string, Options>;

export const dryRunFlag = {
  "dry-run": { type: "boolean", default: false, describe: "Only show what would change" },
} as const satisfies Record<string, Options>;

/** For a command that calls `context.confirm`. */
export const yesFlag = {
  yes: { alias: "y", type: "boolean", default: false, describe: "Do not ask first" },
} as const satisfies Record<string, Options>;

export const selectorFlag = {
  selector: { alias: "l", type: "string", requiresArg: true, describe: "Label selector, as in kubectl" },
} as const satisfies Record<string, Options>;

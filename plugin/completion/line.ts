import type { Options } from "yargs";
import { CATALOGUE, loadCommand } from "../catalogue.ts";
import { type Command, flagsOf, nameOf } from "../cli/command.ts";
import { globalFlags } from "../cli/context.ts";

/** What the finished words of a command line say. */
export interface Line {
  /** The innermost command so far. */
  command?: Command;
  /** The flags that may follow, by name. */
  flags: Record<string, Options>;
  /** The last value that each flag was given. */
  given: Record<string, string>;
  positionals: string[];
  /** The flag whose value comes next. */
  pendingFlag?: string;
}

const everywhere: Record<string, Options> = {
  ...globalFlags,
  help: { alias: "h", type: "boolean", describe: "Show help" },
};

/** Nothing if the words name a command that does not exist. */
export async function readLine(words: string[]): Promise<Line | undefined> {
  const line: Line = { flags: everywhere, given: {}, positionals: [] };
  for (const word of words) {
    if (line.pendingFlag) {
      line.given[line.pendingFlag] = word;
      line.pendingFlag = undefined;
    } else if (word.startsWith("-")) {
      const { name, value } = readFlag(word, line.flags);
      if (name && value !== undefined) line.given[name] = value;
      else if (name && line.flags[name]?.type !== "boolean") line.pendingFlag = name;
    } else if (line.command && "run" in line.command) {
      line.positionals.push(word);
    } else {
      line.command = line.command ? line.command.commands.find((each) => nameOf(each) === word) : await topLevel(word);
      if (!line.command) return undefined;
      if ("run" in line.command) {
        const own = flagsOf(line.command);
        line.flags = { ...own, ...everywhere, ...own };
      }
    }
  }
  return line;
}

/** Takes `-o`, `--output` or `--output=json` apart. */
export function readFlag(word: string, flags: Record<string, Options>): { name?: string; value?: string } {
  const [, typed = "", value] = /^--?([^=]*)(?:=(.*))?$/s.exec(word) ?? [];
  const name = Object.keys(flags).find((name) => [name, flags[name]?.alias].flat().includes(typed));
  return { name, value };
}

const topLevel = (name: string) => (Object.hasOwn(CATALOGUE, name) ? loadCommand(name) : undefined);

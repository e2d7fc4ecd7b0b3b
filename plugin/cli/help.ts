import type { Options } from "yargs";
import { wrap } from "../output/text.ts";
import { type Action, type Command, type Described, dashed, flagsOf, nameOf, positionalsOf } from "./command.ts";
import { globalFlags } from "./context.ts";

export const PROGRAM = "kubectl aks-karpenter";

const ROOT: Described = {
  usage: "",
  describe: "See and control what replaces your AKS nodes.",
  examples: [
    ["drift", "Why is each node being replaced?"],
    ["diff -f nodeclass.yaml", "What would this edit replace?"],
  ],
};

const WIDEST = 110;

type Row = [term: string, meaning: string];

/** The help that `args` ask for, laid out as kubectl's is. The plugin or a group, named alone, asks for it too. */
export function helpFor(
  args: string[],
  catalogue: Record<string, string>,
  loaded: Command[],
  columns: number,
): string | undefined {
  const path: string[] = [];
  let command: Command | undefined;
  let hasMore = false;
  for (const arg of args) {
    const children = command ? ("commands" in command ? command.commands : []) : loaded;
    const child: Command | undefined = children.find((each) => nameOf(each) === arg);
    if (child) path.push(arg);
    else hasMore ||= arg !== "help";
    command = child ?? command;
  }
  const width = Math.min(columns, WIDEST);
  const isAsked = args.includes("--help") || args.includes("-h") || (args.includes("help") && !hasMore);
  if (command && "run" in command) return isAsked ? ofAction(command, path, width) : undefined;
  if (hasMore && !isAsked) return undefined;
  const summaries = command?.commands.map((each): Row => [nameOf(each), each.describe]) ?? Object.entries(catalogue);
  return ofGroup(command ?? ROOT, path, summaries, width);
}

function ofGroup({ describe, examples }: Described, path: string[], summaries: Row[], width: number): string {
  const usage = [PROGRAM, ...path, "<command>"].join(" ");
  const more = `\`${usage} --help\` shows a command's flags.`;
  const commands = section("Commands:", summaries, width);
  return [usage, wrap(describe, width), commands, formatExamples(examples), more].join("\n\n");
}

function ofAction(action: Action, path: string[], width: number): string {
  const positionals = Object.entries(positionalsOf(action)).map(([name, each]): Row => [name, meaningOf(each)]);
  const groups = new Map<string, Row[]>([
    ["Arguments:", positionals],
    ["Options:", []],
  ]);
  const own = flagsOf(action);
  for (const [name, flag] of Object.entries<Options>({ ...own, ...globalFlags, ...own })) {
    const { group = "Options:", hidden } = flag;
    if (!hidden) groups.set(group, [...(groups.get(group) ?? []), [termOf(name, flag), meaningOf(flag)]]);
  }
  const sections = [...groups].flatMap(([title, rows]) => (rows.length > 0 ? section(title, rows, width) : []));
  const usage = [PROGRAM, ...path.slice(0, -1), action.usage].join(" ");
  return [usage, wrap(action.describe, width), formatExamples(action.examples), ...sections].join("\n\n");
}

/** Such as `-o, --output=`. The equals sign marks a flag that takes a value. */
function termOf(name: string, { alias = [], type }: Options): string {
  const aliases = [alias].flat();
  const [short, long] = [aliases.filter((each) => each.length === 1), aliases.filter((each) => each.length > 1)];
  const names = [...short, name, ...long].map(dashed).join(", ");
  return `${short.length > 0 ? "" : "    "}${names}${type === "boolean" ? "" : "="}`;
}

function meaningOf({ describe, choices, default: fallback, demandOption }: Options): string {
  const notes = [choices?.join(", "), fallback && `default ${fallback}`, demandOption && "required"].filter(Boolean);
  return [describe, notes.length > 0 && `(${notes.join("; ")})`].filter(Boolean).join(" ");
}

function section(title: string, rows: Row[], width: number): string {
  const indent = Math.max(...rows.map(([term]) => term.length)) + 4;
  const lines = rows.map(
    ([term, meaning]) =>
      `  ${term}`.padEnd(indent) + wrap(meaning, width - indent).replaceAll("\n", `\n${" ".repeat(indent)}`),
  );
  return [title, ...lines].join("\n");
}

const formatExamples = (examples: Described["examples"]): string =>
  `Examples:\n${examples.map(([command, purpose]) => `  # ${purpose}\n  ${PROGRAM} ${command}`).join("\n\n")}`;

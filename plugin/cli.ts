import yargs, { type Argv } from "yargs";
import { messageOf, Refusal, UserError } from "../shared/errors.ts";
import { KubeError, UnreachableError } from "../shared/kube/errors.ts";
import { VERSION } from "../shared/version.ts";
import { CATALOGUE, loadCommand } from "./catalogue.ts";
import { formatExamples, type Invoke } from "./command.ts";
import { Context, globalFlags, type Host } from "./context.ts";
import { Terminal } from "./output/terminal.ts";
import { suggestion } from "./suggest.ts";

/** Parts of yargs that its type declarations leave out. */
type Parser = Argv & { getOptions(): { array: string[]; key: Record<string, boolean> } };

/** Runs one command line and returns the exit code: 0 done, 1 the answer is no, 2 error. */
export async function runCli(args: string[], host: Host): Promise<number> {
  try {
    const invoke: Invoke = async (flags, run) => {
      const context = new Context(host, flags);
      await run(context).finally(() => context.progress());
    };
    const parser = await buildParser(args, invoke, host.stdout.columns);
    await parser.parseAsync(args.length > 0 ? asKubectlReads(args) : ["--help"]);
    return 0;
  } catch (error) {
    const terminal = new Terminal(host, host.env, {});
    if (!(error instanceof Refusal)) terminal.note([["red", "error: "], explain(error)]);
    else if (error.message) terminal.note(error.message);
    return error instanceof Refusal ? 1 : 2;
  }
}

/** A parser that knows in full the commands that `args` mention, and the others by name. */
export async function buildParser(args: string[], invoke: Invoke, columns?: number): Promise<Argv> {
  const parser = yargs()
    .scriptName("kubectl aks-karpenter")
    // Versions such as 1.30 and 64-bit hashes must stay as they were typed.
    .parserConfiguration({
      "parse-numbers": false,
      "parse-positional-numbers": false,
      "boolean-negation": false,
      "dot-notation": false,
    })
    .detectLocale(false)
    .wrap(Math.min(columns || 80, 110))
    .options(globalFlags)
    .version(VERSION)
    .alias("help", "h")
    .strict()
    .recommendCommands()
    .demandCommand(1, "name a command")
    .exitProcess(false) as Argv as Parser;
  parser.middleware((flags) => keepLastOfRepeated(flags, parser), true);
  parser.fail((message, error) => {
    throw error && error.name !== "YError" ? error : usageError(message ?? error.message, parser);
  });

  const mentioned = Object.keys(CATALOGUE).filter((name) => args.includes(name));
  for (const name of Object.keys(CATALOGUE)) {
    if (mentioned.includes(name)) (await loadCommand(name)).register(parser, invoke);
    else parser.command(name, false);
  }
  if (mentioned.length > 0) return parser;

  // yargs' own list repeats the program's long name on every line.
  const commands = Object.entries(CATALOGUE).map(([name, summary]) => `  ${name.padEnd(16)}${summary}`);
  const purpose = "See and control what replaces your AKS nodes.";
  return parser.usage(`$0 <command>\n\n${purpose}\n\nCommands:\n${commands.join("\n")}`).epilogue(
    formatExamples([
      ["drift", "Why is each node being replaced?"],
      ["diff -f nodeclass.yaml", "What would this edit replace?"],
    ]),
  );
}

/** Left alone, yargs would see five flags in `-ojson`, and no file in `-f -`. */
function asKubectlReads(args: string[]): string[] {
  const split = args.flatMap((arg) => /^(-[flo])([^=].*)$/.exec(arg)?.slice(1) ?? [arg]);
  const namesStdin = (at: number) => ["-f", "--filename"].includes(split[at] ?? "") && split[at + 1] === "-";
  return split.flatMap((arg, at) => (namesStdin(at) ? ["--filename=-"] : namesStdin(at - 1) ? [] : [arg]));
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

function usageError(message: string, parser: Parser): UserError {
  const command = /^Did you mean (.*)\?$/.exec(message)?.[1];
  if (command) return new UserError(`unknown command; did you mean "${command}"?`);
  const unknown = /^Unknown arguments?: ([^,]+)/.exec(message)?.[1];
  if (!unknown) return new UserError(`${message.replace(/\s*\n\s*/g, " ")}; see --help`);
  const meant = suggestion(
    unknown,
    Object.keys(parser.getOptions().key).filter((name) => name.length > 1),
  );
  return new UserError(`unknown argument "${unknown}"; ${meant ? `did you mean --${meant}?` : "see --help"}`);
}

function explain(error: unknown): string {
  const message = messageOf(error);
  if (error instanceof UnreachableError) return `${message}; check the context and your network`;
  if (error instanceof KubeError && error.code === 401) return "the cluster refused your credentials; log in again";
  if (error instanceof KubeError && error.code === 403) return `${message}; ask an admin for that permission`;
  return message;
}

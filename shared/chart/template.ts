// The part of Go's template language that our chart uses, so that `install` renders the chart itself and no copy of it.
import { parse, stringify } from "yaml";
import { isRecord } from "../util/json.ts";

type Piece = string | Action;

interface Action {
  /** The first is the keyword of a block, if this is one. */
  words: string[];
  body: Piece[];
  otherwise: Piece[];
}

/** Variables by name; `.` and `$` are among them. */
type Scope = Map<string, unknown>;

const ACTION = /(?:\s*\{\{- |\{\{)(.*?)(?: -\}\}\s*|\}\})/s;
const WORD = /"[^"]*"|[()|]|[^\s()|]+/g;
const BLOCKS = ["if", "with", "range", "define"];

const isSet = (value: unknown) => (value && typeof value === "object" ? Object.keys(value).length > 0 : Boolean(value));
const fieldOf = (value: unknown, name: unknown) => (isRecord(value) ? value[String(name)] : undefined);

const FUNCTIONS: Record<string, (...args: never[]) => unknown> = {
  and: (a: unknown, b: unknown) => (isSet(a) ? b : a),
  or: (a: unknown, b: unknown) => (isSet(a) ? a : b),
  not: (value: unknown) => !isSet(value),
  eq: (a: unknown, b: unknown) => a === b,
  default: (fallback: unknown, value: unknown) => (isSet(value) ? value : fallback),
  get: fieldOf,
  list: (...items: unknown[]) => items,
  concat: (...lists: unknown[][]) => lists.flat(),
  dict: (...items: unknown[]) => Object.fromEntries(items.flatMap((key, at) => (at % 2 ? [] : [[key, items[at + 1]]]))),
  printf: (format: string, ...values: unknown[]) => format.replace(/%s/g, () => String(values.shift())),
  quote: (value: unknown) => JSON.stringify(String(value)),
  nindent: (width: number, text: string) => `\n${text}`.replaceAll("\n", `\n${" ".repeat(width)}`),
  fromYaml: (text: string) => parse(text, { version: "1.1" }),
  toYaml: (value: unknown) => stringify(value, { version: "1.1", aliasDuplicateObjects: false }).trimEnd(),
  urlParse: (url: string) => ({ hostname: new URL(url).hostname }),
};

/** Renders each of a chart's templates. They share their `define`s. */
export function renderTemplates(sources: readonly string[], root: object): string[] {
  const templates = sources.map(parseTemplate);
  const defined = new Map<string | undefined, Piece[]>();
  for (const piece of templates.flat()) {
    if (typeof piece !== "string" && piece.words[0] === "define") defined.set(piece.words[1], piece.body);
  }

  const renderWith = (pieces: Piece[], dot: unknown) => render(pieces, new Map(Object.entries({ ".": dot, $: dot })));
  const functions = {
    ...FUNCTIONS,
    include: (name: string, dot: unknown) => renderWith(defined.get(`"${name}"`) ?? [], dot),
  };

  function render(pieces: Piece[], scope: Scope): string {
    return pieces.map((piece) => (typeof piece === "string" ? piece : perform(piece, scope))).join("");
  }

  function perform({ words, body, otherwise }: Action, scope: Scope): string {
    const [first = "", ...rest] = words;
    if (first === "define") return "";
    if (rest[0] === ":=") {
      scope.set(first, evaluate(rest.slice(1), scope, functions));
      return "";
    }
    if (!BLOCKS.includes(first)) return String(evaluate([...words], scope, functions) ?? "");
    const value = evaluate(rest, scope, functions);
    if (!isSet(value)) return render(otherwise, new Map(scope));
    const dots = first === "range" ? (value as unknown[]) : [first === "with" ? value : scope.get(".")];
    return dots.map((dot) => render(body, new Map(scope).set(".", dot))).join("");
  }

  return templates.map((pieces) => renderWith(pieces, root));
}

function parseTemplate(source: string): Piece[] {
  const top: Piece[] = [];
  // The lists that are being filled, innermost last.
  const open = [top];
  for (const [at, part] of source.split(ACTION).entries()) {
    const words = part.match(WORD) ?? [];
    if (at % 2 === 0) open.at(-1)?.push(part);
    else if (words[0] === "end") open.pop();
    else if (words[0] === "else") open.splice(-1, 1, (open.at(-2)?.at(-1) as Action | undefined)?.otherwise ?? []);
    else if (words[0] !== "/*") {
      const action: Action = { words, body: [], otherwise: [] };
      open.at(-1)?.push(action);
      if (BLOCKS.includes(words[0] ?? "")) open.push(action.body);
    }
  }
  return top;
}

/** Takes one pipeline off the front of `words`, up to its closing parenthesis. */
function evaluate(words: string[], scope: Scope, functions: typeof FUNCTIONS): unknown {
  const call = ([head, ...args]: unknown[]) => (typeof head === "function" ? head(...args) : head);
  const operand = (word: string): unknown => {
    if (word === "(") return evaluate(words, scope, functions);
    if (/^["\d]/.test(word)) return JSON.parse(word);
    const [variable, ...fields] = word.split(".");
    if (/^[.$]/.test(word)) return fields.filter(Boolean).reduce(fieldOf, scope.get(variable || "."));
    if (!functions[word]) throw new Error(`the chart uses "${word}", which only Helm can render`);
    return functions[word];
  };

  let piped: unknown[] = [];
  let command: unknown[] = [];
  for (let word = words.shift(); word !== undefined && word !== ")"; word = words.shift()) {
    // A function's name as an argument is a call without arguments.
    if (word !== "|") command.push(command.length === 0 ? operand(word) : call([operand(word)]));
    else [piped, command] = [[call([...command, ...piped])], []];
  }
  return call([...command, ...piped]);
}

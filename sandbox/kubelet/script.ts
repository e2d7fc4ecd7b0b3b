/** Why a VM will never become a node. */
export class BootFailure extends Error {}

const START_SCRIPT = "/opt/azure/containers/provision_start.sh";

const BLANK = /[ \t]+|\\\n|#[^\n]*/y;
const SEPARATOR = /[\n;&|()]/y;
const PIECE = /'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)|(\$\(+[^)]*\)+|`[^`]*`|\$)|([^ \t\n;&|()'"\\$`]+)/sy;
const ASSIGNMENT = /^([A-Za-z_]\w*)=(.*)$/s;

interface Word {
  text: string;
  /** Whether bash would expand something in it, so that `text` is not its value. */
  expands: boolean;
}

/**
 * The environment that a bash script would hand to the image's provisioning script. The script is only read: simple
 * commands and quoting are understood, control flow is not, and an exported value must be literal.
 */
export function provisioningEnvironment(script: string): Map<string, string> {
  const values = new Map<string, Word>();
  const exported = new Set<string>();
  let exportsAll = false;
  const assign = (word: Word, exports: boolean) => {
    const [, name = word.text, text] = ASSIGNMENT.exec(word.text) ?? [];
    if (text !== undefined) values.set(name, { ...word, text });
    if (exports) exported.add(name);
  };

  for (const words of commandsOf(script)) {
    const nameAt = words.findIndex(({ text }) => !ASSIGNMENT.test(text));
    if (nameAt < 0) {
      for (const word of words) assign(word, exportsAll);
      continue;
    }
    const command = words.slice(nameAt).map(({ text }) => text);
    const line = command.join(" ");
    if (command[0] === "export") for (const word of words.slice(nameAt + 1)) assign(word, true);
    else if (command[0] === "set") exportsAll ||= / -[b-z]*a[a-z]*( |$)| -[a-z]*o allexport/.test(line);
    else if (/^(exec )?(\S*\/)?(nohup|bash) /.test(line) && line.includes(START_SCRIPT)) {
      for (const word of words.slice(0, nameAt)) assign(word, true);
      return new Map([...values].filter(([name]) => exported.has(name)).map(literal));
    }
  }
  throw new BootFailure(`the script never runs ${START_SCRIPT}`);
}

function literal([name, { text, expands }]: [string, Word]): [string, string] {
  if (expands) throw new BootFailure(`bash would expand the value of ${name}`);
  return [name, text];
}

function* commandsOf(script: string): Generator<Word[]> {
  let position = 0;
  const take = (pattern: RegExp) => {
    pattern.lastIndex = position;
    const match = pattern.exec(script);
    if (match) position = pattern.lastIndex;
    return match;
  };
  const syntaxError = (what: string) =>
    new BootFailure(`the script has ${what} on line ${script.slice(0, position).split("\n").length}`);

  let words: Word[] = [];
  while (position < script.length) {
    if (take(BLANK)) continue;
    if (take(SEPARATOR)) {
      yield words;
      words = [];
      continue;
    }
    const pieces: Word[] = [];
    for (let piece = take(PIECE); piece; piece = take(PIECE)) pieces.push(unquote(piece));
    if (pieces.length === 0) throw syntaxError("an unclosed quote");
    const text = pieces.map((piece) => piece.text).join("");
    if (script[position] === "(" && /^\w+=./.test(text)) throw syntaxError("an unquoted parenthesis");
    words.push({ text, expands: pieces.some((piece) => piece.expands) });
  }
  yield words;
}

function unquote([, single, double, escaped, expansion, plain]: RegExpExecArray): Word {
  if (double !== undefined) {
    const text = double.replace(/\\(?:([$`"\\])|\n)/g, "$1");
    return { text, expands: /[$`]/.test(double.replace(/\\./gs, "")) };
  }
  if (escaped === "\n") return { text: "", expands: false };
  return { text: single ?? escaped ?? expansion ?? plain ?? "", expands: expansion !== undefined };
}

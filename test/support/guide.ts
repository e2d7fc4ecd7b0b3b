// Runs the commands in a guide's console blocks. With UPDATE_GUIDES=1 it also writes their output back into the guide.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT, run } from "./run.ts";

export const GUIDES = join(ROOT, "docs/guides");

const CONSOLE_BLOCK = /(?<=^```console\n).*?(?=^```$)/gms;
/** A command, which a backslash may continue, and the lines up to the next. */
const STEP = /^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)/gm;
const NODE_NAME = /\baks-[a-z]+-[a-z0-9]{5}\b/;

export function openGuide(name, { env, cwd, expect }) {
  const file = join(GUIDES, `${name}.md`);
  const text = readFileSync(file, "utf8");
  const steps = (text.match(CONSOLE_BLOCK) ?? [])
    .flatMap((block) => [...block.matchAll(STEP)])
    .map(([, command, output]) => ({ command, output }));
  const isUpdating = Boolean(process.env.UPDATE_GUIDES);
  let taken = 0;

  /**
   * Runs the guide's next command. Both its output and the one in the guide must match all that it `says`.
   * `node` takes the place of the node that the guide names. With `eventually` it is repeated until it matches.
   * The guide shows only so many `lines`.
   */
  async function next(says, { code = 0, node = undefined, eventually = false, lines = Infinity, env: more = {} } = {}) {
    const step = steps[taken++];
    expect(step, `${name} has no command number ${taken}`).toBeDefined();
    if (node) step.command = step.command.replace(NODE_NAME, node);
    const shown = step.output;
    const problems = (output) => [says].flat().flatMap((pattern) => (pattern.test(unwrapped(output)) ? [] : [pattern]));
    const attempt = async () => {
      const result = await run("sh", ["-c", `exec 2>&1\n${step.command}`], { env: { ...env, ...more }, cwd });
      step.output = firstLines(result.stdout, lines);
      const missing = problems(result.stdout);
      return result.code === code && missing.length === 0
        ? "as expected"
        : `$ ${step.command}\n${result.stdout}exited with ${result.code} for ${code}, and lacks [${missing}]`;
    };
    await (eventually ? expect.poll(attempt, { interval: 500 }) : expect(await attempt())).toBe("as expected");
    if (!isUpdating) expect(problems(shown), `${name} is out of date; run this with UPDATE_GUIDES=1`).toEqual([]);
  }

  function finish() {
    expect(steps.slice(taken), `commands of ${name} that were not run`).toEqual([]);
    if (!isUpdating) return;
    const queue = [...steps];
    const printed = ({ command, output }) => `$ ${command}\n${output}`;
    const updated = text.replace(CONSOLE_BLOCK, (block) => block.replace(STEP, () => printed(queue.shift())));
    writeFileSync(file, updated);
  }

  return { next, finish };
}

/** Where a line breaks depends on the length of names and times. */
const unwrapped = (output) => output.replace(/\s+/g, " ").trim();

function firstLines(output, most) {
  const lines = output.replace(/^\n+/, "").split(/(?<=\n)/);
  return (lines.length > most ? [...lines.slice(0, most), "...\n"] : lines).join("");
}

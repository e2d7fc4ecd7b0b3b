import { execFileSync } from "node:child_process";
import { describe, expect, it } from "vitest";
import { CATALOGUE, loadCommand } from "../../../plugin/catalogue.ts";
import { nameOf } from "../../../plugin/command.ts";
import { parseAndRun } from "../../../plugin/parser.ts";

const commands = await Promise.all(Object.keys(CATALOGUE).map(loadCommand));

const withPaths = (command, parents = []) => {
  const path = [...parents, nameOf(command)];
  return [[path.join(" "), command], ...(command.commands ?? []).flatMap((each) => withPaths(each, path))];
};

/** The same command, which only reports that it was reached. */
const disarmed = (command, reached) =>
  command.commands
    ? { ...command, commands: command.commands.map((each) => disarmed(each, reached)) }
    : { ...command, run: async () => reached() };

/** As a shell splits the part before any pipe, redirection or second command. A variable stands for its name. */
function wordsOf(example) {
  const [own] = example.replaceAll("$", "").split(/ (?:[|<>]|&&) |;/);
  return execFileSync("sh", ["-fc", `printf '%s\\n' ${own}`], { encoding: "utf8" })
    .trimEnd()
    .split("\n");
}

describe.each(commands.flatMap((command) => withPaths(command)))("%s", (path, { examples }) => {
  it("has examples of its own, which parse", async () => {
    let runs = 0;
    const harmless = commands.map((command) => disarmed(command, () => runs++));
    for (const [example] of examples) {
      expect(`${example} `.startsWith(`${path} `), example).toBe(true);
      await parseAndRun(wordsOf(example), harmless, { stdout: {}, stderr: {}, env: {} });
    }
    expect(runs).toBe(examples.length);
    expect(runs).toBeGreaterThan(0);
  });
});

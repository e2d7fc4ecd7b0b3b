import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { run, scratchFolder } from "./run.ts";
import { pairs } from "./sizes.ts";

const OF_BASH = ["PATH", "PWD", "SHLVL", "_"];
const MAY_STAY = /^(#!)?\/(bin\/bash|usr\/bin\/nohup)$/;

/** Points the script's commands at `root`. The values of its variables stay as they are. */
function moved(script, root) {
  const [, before, variables, after] = /^(.*?\n)(export .*\n)([^\n]+\n)$/s.exec(script);
  const [head, tail] = [before, after].map((commands) => commands.replace(/ \/(opt|var)\//g, ` ${root}/$1/`));
  const strays = `${head} ${tail}`.split(/\s+/).filter((word) => word.includes("/") && !word.startsWith(root));
  if (!strays.every((word) => MAY_STAY.test(word))) throw new Error(`not running a script that names ${strays}`);
  return head + variables + tail;
}

/**
 * Runs a script in real bash, in a scratch folder that stands in for the node's disk. The image's own script is
 * replaced by one that records its environment, and `sleep` by the shell code given, so that no test waits.
 */
export async function firstBoot(script, { provisionScript = "#EOF\n", onSleep = ":" } = {}) {
  const root = scratchFolder();
  const containers = join(root, "opt/azure/containers");
  mkdirSync(containers, { recursive: true });
  writeFileSync(join(containers, "provision.sh"), provisionScript);
  writeFileSync(join(containers, "provision_start.sh"), "/usr/bin/env -0 > environment\n");
  writeFileSync(join(root, "custom-data"), moved(script, root));

  const harness = `sleep() { echo "$1" >> sleeps; ${onSleep}; }; . ./custom-data`;
  const { code, stderr } = await run(
    "/usr/bin/env",
    ["-i", "PATH=/usr/bin:/bin", "/bin/bash", "--norc", "-c", harness],
    { cwd: root },
  );
  const read = (path) => (existsSync(join(root, path)) ? readFileSync(join(root, path), "utf8") : undefined);
  const environment = read("environment");
  const variables = environment && pairs(environment.slice(0, -1), "\0");
  for (const name of OF_BASH) delete variables?.[name];
  return { code, stderr, root, read, variables };
}

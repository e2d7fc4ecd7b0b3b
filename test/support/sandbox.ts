import { afterAll, beforeAll, beforeEach } from "vitest";
import { stillRunning } from "./run.ts";
import { startSandbox } from "./start-sandbox.ts";

const QUOTED_LOG_LINES = 25;

/** One sandbox for all tests of the file or `describe`. It is there from the first hook on; see `startSandbox`. */
export function useSandbox(options = {}) {
  const sandbox = {} as Awaited<ReturnType<typeof startSandbox>>;
  beforeAll(async () => {
    Object.assign(sandbox, await startSandbox(options));
  });
  beforeEach(({ onTestFailed }) => onTestFailed(() => showLogs(sandbox, options)));
  afterAll(() => sandbox.down?.());
  return sandbox;
}

function showLogs(sandbox, options) {
  for (const command of stillRunning()) process.stderr.write(`--- still running: ${command}\n`);
  const usual = ["supervisor", "webhook", "controller"].filter((name) => options[name] !== false);
  for (const name of options.observer ? [...usual, "observer"] : usual) {
    const lines = sandbox.logs(name).split("\n").slice(-QUOTED_LOG_LINES);
    process.stderr.write(`--- the end of the ${name}'s log\n${lines.join("\n")}\n`);
  }
}

import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";

export const ROOT = fileURLToPath(new URL("../../", import.meta.url));
/** With this variable the tests run a release's single executable, in place of the npm package's script. */
const { PLUGIN_EXECUTABLE } = process.env;
export const PLUGIN = PLUGIN_EXECUTABLE
  ? resolve(PLUGIN_EXECUTABLE)
  : join(ROOT, "dist/plugin/kubectl-aks_karpenter.js");
export const WEBHOOK = join(ROOT, "dist/cluster/aks-karpenter-webhook.js");
export const CONTROLLER = join(ROOT, "dist/cluster/aks-karpenter-controller.js");

const running = new Set<ChildProcess>();

/** Runs a program to its end. `env` adds to this process's, which carries the socket guard. */
export async function run(program, args, { env = {}, input = "", cwd = undefined } = {}) {
  const child = spawn(program, args, { cwd, env: { ...process.env, ...env } });
  running.add(child.on("close", () => running.delete(child)));
  // A program may exit without reading its input.
  child.stdin.on("error", () => {}).end(input);
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
  return { code, stdout, stderr };
}

/** A test that times out does not say what it was waiting for. */
export const stillRunning = () =>
  [...running].map(
    ({ spawnargs, stdout, stderr }) =>
      `${spawnargs.join(" ")} (wrote ${stdout.bytesRead} bytes to stdout, ${stderr.bytesRead} to stderr)`,
  );

/** The program and the arguments that start the plugin. */
export const pluginCommand = (args = []): [string, string[]] =>
  PLUGIN_EXECUTABLE ? [PLUGIN, args] : [process.execPath, [PLUGIN, ...args]];

/** Runs the built plugin. Without a KUBECONFIG in `env` it has no cluster. */
export const runPlugin = (args, options = {}) => run(...pluginCommand(args), options);

/** The same with so many MB of heap. The single executable has no such limit, so there only the result is tested. */
export const runPluginInHeap = (megabytes, args, options = {}) =>
  PLUGIN_EXECUTABLE
    ? runPlugin(args, options)
    : run(process.execPath, [`--max-old-space-size=${megabytes}`, PLUGIN, ...args], options);

/** A folder that is removed when the current test ends. */
export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), "aks-karpenter-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

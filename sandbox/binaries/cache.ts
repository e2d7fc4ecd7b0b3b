import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readdir, rename, rm } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";

/** What a long step needs from the command that runs it. */
export interface Caller {
  env: NodeJS.ProcessEnv;
  progress(step: string): void;
  /** Calls off the start. */
  signal?: AbortSignal;
}

export const cacheFolder = (env: NodeJS.ProcessEnv): string =>
  resolve(env.XDG_CACHE_HOME || join(env.HOME || homedir(), ".cache"), "aks-karpenter");

/**
 * Makes `target` unless it exists. `build` works in a scratch folder and returns the part to keep, which is moved into
 * place in one step: nobody sees half an install, and of several at once the first to finish wins.
 */
export async function installOnce(target: string, build: (scratch: string) => Promise<string>): Promise<string> {
  if (existsSync(target)) return target;
  const [cache, prefix] = [dirname(target), `${target}.partial-`];
  await mkdir(cache, { recursive: true });
  const scratch = await mkdtemp(prefix);
  try {
    await rename(await build(scratch), target);
  } catch (error) {
    if (!existsSync(target)) throw error;
  } finally {
    await remove(scratch);
  }
  // The install is complete, so the scratch folders of other attempts, killed or still running, can go.
  const attempts = (await readdir(cache)).map((name) => join(cache, name)).filter((path) => path.startsWith(prefix));
  await Promise.allSettled(attempts.map(remove));
  return target;
}

const remove = (path: string) => rm(path, { recursive: true, force: true, maxRetries: 5 });

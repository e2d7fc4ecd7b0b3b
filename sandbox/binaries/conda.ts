import { execFile } from "node:child_process";
import { basename, join } from "node:path";
import { promisify } from "node:util";
import { messageOf, UserError } from "../../shared/util/errors.ts";
import { executablesIn, pathFolders } from "../../shared/util/executables.ts";
import type { Caller } from "./cache.ts";
import { cacheFolder, installOnce } from "./cache.ts";

export const findConda = (env: NodeJS.ProcessEnv): string | undefined =>
  ["micromamba", "mamba", "conda"].flatMap((name) => executablesIn(pathFolders(env), name))[0];

/** Where `installFromConda` puts the programs of these packages. */
export const condaFolder = (packages: string[], env: NodeJS.ProcessEnv): string =>
  join(cacheFolder(env), packages.join("_").replaceAll("=", "-"));

/** Installs from conda-forge into the cache, once, and returns the part that is kept. Go programs need only `bin`. */
export function installFromConda(conda: string, packages: string[], caller: Caller, keep = "bin"): Promise<string> {
  const { env, progress, signal } = caller;
  return installOnce(condaFolder(packages, env), async (scratch) => {
    progress(`Installing ${packages.join(", ")} with ${basename(conda)} (once)`);
    const prefix = join(scratch, "environment");
    const args = ["create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"];
    // A package cache of its own: installs that share one can trip over each other.
    const options = { env: { ...env, CONDA_PKGS_DIRS: join(scratch, "packages") }, signal };
    await promisify(execFile)(conda, [...args, ...packages], options).catch((error) => {
      const reason = String(error.stderr || messageOf(error))
        .trim()
        .split("\n")
        .slice(-5)
        .join("\n  ");
      throw new UserError(`${basename(conda)} could not install ${packages.join(", ")}:\n  ${reason}`);
    });
    return join(prefix, keep);
  });
}

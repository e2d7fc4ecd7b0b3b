import { execFile, spawnSync } from "node:child_process";
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { cacheFolder, installOnce } from "../../sandbox/binaries/cache.ts";

/** Release 0.1.0. */
const COMMIT = "de112a8";
const ROOT = fileURLToPath(new URL("../../", import.meta.url));

/** Builds the release with its own lockfile, once, into the cache. Installing needs the network, so this is a global setup. */
export default async function setup() {
  if (spawnSync("git", ["cat-file", "-e", `${COMMIT}^{commit}`], { cwd: ROOT }).status !== 0) return;
  process.env.RELEASE_FOLDER = await installOnce(
    join(cacheFolder(process.env), `release-${COMMIT}`),
    async (scratch) => {
      process.stderr.write(`Building commit ${COMMIT}\n`);
      const [run, archive, cwd] = [promisify(execFile), join(scratch, "source.tar"), join(scratch, "source")];
      await mkdir(cwd);
      await run("git", ["archive", "--output", archive, COMMIT], { cwd: ROOT });
      await run("tar", ["-xf", archive], { cwd });
      await run("npm", ["ci", "--include=dev", "--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund"], {
        cwd,
      });
      await run(process.execPath, ["scripts/build.js"], { cwd });
      return cwd;
    },
  );
}

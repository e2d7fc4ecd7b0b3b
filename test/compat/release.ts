import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe } from "vitest";
import { ROOT } from "../support/run.ts";

/** Release 0.1.0. */
const COMMIT = "de112a8";

/** Like `describe`. `suite` gets the folder that holds the release's source and its build while the tests run. */
export function describeWithRelease(name, suite) {
  if (spawnSync("git", ["cat-file", "-e", `${COMMIT}^{commit}`], { cwd: ROOT }).status !== 0) {
    process.stderr.write(`skipped "${name}": this checkout lacks commit ${COMMIT}; run git fetch --unshallow\n`);
    return describe.skip(name, () => {});
  }
  return describe(name, () => {
    const release = { folder: "" };
    beforeAll(() => {
      const cwd = mkdtempSync(join(tmpdir(), "aks-karpenter-release-"));
      release.folder = cwd;
      execFileSync("git", ["archive", "--output", join(cwd, "source.tar"), COMMIT], { cwd: ROOT });
      execFileSync("tar", ["-xf", "source.tar"], { cwd });
      // Today's packages, since tests may not use the network.
      symlinkSync(join(ROOT, "node_modules"), join(cwd, "node_modules"));
      execFileSync(process.execPath, ["scripts/build.js"], { cwd });
    });
    afterAll(() => release.folder && rmSync(release.folder, { recursive: true }));
    suite(release);
  });
}

/** Each leaf of a JSON value as `path: type`, or as `path: value`. The items of a list share one path. */
export function leavesOf(value, show = (leaf) => typeof leaf, path = "") {
  if (value === null || value === undefined) return [];
  if (typeof value !== "object") return [`${path}: ${show(value)}`];
  const step = (key) => (Array.isArray(value) ? "[]" : `.${key}`);
  return [...new Set(Object.entries(value).flatMap(([key, each]) => leavesOf(each, show, path + step(key))))];
}

/** What the release had and the working tree lacks. */
export function lost(before: string[], now: string[]): string[] {
  if (before.length === 0) throw new Error("the release gave nothing to compare");
  return before.filter((each) => !now.includes(each));
}

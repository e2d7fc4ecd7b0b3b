import { describe } from "vitest";

/** Like `describe`. `suite` gets the folder with the source and the build of release 0.1.0, and must not write to it. */
export function describeWithRelease(name, suite) {
  const folder = process.env.RELEASE_FOLDER;
  if (folder) return describe(name, () => suite(folder));
  process.stderr.write(`skipped "${name}": this checkout lacks the release's commit; run git fetch --unshallow\n`);
  return describe.skip(name, () => {});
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

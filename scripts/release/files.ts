import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { create } from "tar";
import { parse, stringify } from "yaml";
import { version } from "../../package.json";

export const RELEASE = "release";

export const sha256Of = (path: string): string => createHash("sha256").update(readFileSync(path)).digest("hex");

/** Without owners and times, which differ from one build to the next. */
export const writeTarball = (file: string, paths: string[], where: { cwd?: string; prefix?: string } = {}) =>
  create({ file, gzip: true, portable: true, mtime: new Date(0), ...where }, paths);

interface KrewPlatform {
  selector: object;
  uri: string;
  sha256: string;
  bin: string;
}

/** Returns its path. */
export function writeKrewManifest(platforms: KrewPlatform[], caveat = ""): string {
  const { spec, ...head } = parse(readFileSync("manifests/krew.yaml", "utf8"));
  const path = join(RELEASE, "aks-karpenter.yaml");
  const filledIn = { version: `v${version}`, ...spec, caveats: caveat + spec.caveats, platforms };
  writeFileSync(path, stringify({ ...head, spec: filledIn }));
  return path;
}

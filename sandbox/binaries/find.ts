import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { coerce, satisfies } from "semver";
import { MINUTE } from "../../shared/util/clock.ts";
import { executablesIn } from "../../shared/util/executables.ts";

/** The absolute path of each program. */
export interface Binaries {
  etcd: string;
  "kube-apiserver": string;
  kubectl: string;
  "kube-controller-manager"?: string;
  "kube-scheduler"?: string;
}

export const KUBERNETES_VERSION = "1.34";

const OUR_MINOR = { args: ["--version"], range: `~${KUBERNETES_VERSION}` };
const VERSIONS: Record<keyof Binaries, { args: string[]; range: string }> = {
  etcd: { args: ["--version"], range: "^3.4.13" },
  "kube-apiserver": OUR_MINOR,
  // kubectl serves an API server within one minor version of its own.
  kubectl: { args: ["version", "--client"], range: "1.33 - 1.35" },
  "kube-controller-manager": OUR_MINOR,
  "kube-scheduler": OUR_MINOR,
};

/** The first of each program in `folders` whose version fits; nothing if one that the sandbox needs is missing. */
export async function findBinaries(folders: string[]): Promise<Binaries | undefined> {
  const names = Object.keys(VERSIONS) as (keyof Binaries)[];
  const paths = await Promise.all(names.map(async (name) => [name, await findFitting(folders, name)]));
  const found: Partial<Binaries> = Object.fromEntries(paths);
  return found.etcd && found["kube-apiserver"] && found.kubectl ? (found as Binaries) : undefined;
}

async function findFitting(folders: string[], name: keyof Binaries): Promise<string | undefined> {
  const { args, range } = VERSIONS[name];
  for (const path of executablesIn(folders, name)) {
    const env = { ETCD_UNSUPPORTED_ARCH: "arm64" };
    const { stdout } = await promisify(execFile)(path, args, { env, timeout: MINUTE }).catch(() => ({ stdout: "" }));
    const version = coerce(/\d+\.\d+\.\d+/.exec(stdout)?.[0]);
    if (version && satisfies(version, range)) return path;
  }
  return undefined;
}

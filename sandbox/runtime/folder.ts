import { existsSync } from "node:fs";
import { mkdir, readFile, rm, rmdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { messageOf, UserError } from "../../shared/util/errors.ts";

/** Exported by a sandbox's `env` file, so that later commands need no --dir. */
export const DIR_VARIABLE = "AKS_KARPENTER_SANDBOX";

const STATE = "sandbox.json";
const ENTRIES = ["env", "kubeconfig", "kubectl-cache", "bin", "credentials", "etcd", "logs"];

/** How to reach a sandbox's supervisor. */
export interface Address {
  port: number;
  token: string;
}

/** The files of one sandbox. The folder may hold others, which are never touched. */
export class Folder {
  constructor(readonly dir: string) {}

  get env(): string {
    return join(this.dir, "env");
  }

  get kubeconfig(): string {
    return join(this.dir, "kubeconfig");
  }

  get kubectlCache(): string {
    return join(this.dir, "kubectl-cache");
  }

  get bin(): string {
    return join(this.dir, "bin");
  }

  get etcd(): string {
    return join(this.dir, "etcd");
  }

  credential(name: string): string {
    return join(this.dir, "credentials", name);
  }

  log(name: string): string {
    return join(this.dir, "logs", `${name}.log`);
  }

  /** Nothing, unless a sandbox has been started here and not taken down. */
  async address(): Promise<Address | undefined> {
    const state = await readFile(join(this.dir, STATE), "utf8")
      .then(JSON.parse)
      .catch(() => undefined);
    return Number.isInteger(state?.port) && typeof state.token === "string" ? state : undefined;
  }

  /** Of two starts in one folder, only one gets past this. */
  async claim(address: Address): Promise<void> {
    const taken = [STATE, ...ENTRIES].find((entry) => existsSync(join(this.dir, entry)));
    if (taken) throw new UserError(`${join(this.dir, taken)} is in the way; choose another --dir`);
    try {
      await mkdir(this.dir, { recursive: true });
      await writeFile(join(this.dir, STATE), JSON.stringify(address), { flag: "wx", mode: 0o600 });
      for (const entry of ["bin", "credentials", "logs"]) await mkdir(join(this.dir, entry), { mode: 0o700 });
    } catch (error) {
      throw new UserError(`cannot use ${this.dir} (${messageOf(error)}); choose another --dir`);
    }
  }

  /** Removes a sandbox's files, and the folder too if nothing else is in it. */
  async clear(): Promise<void> {
    if (!(await this.address())) return;
    for (const entry of [...ENTRIES, STATE]) await rm(join(this.dir, entry), { recursive: true, force: true });
    await rmdir(this.dir).catch(() => {});
  }
}

export const writePrivate = (path: string, text: string): Promise<void> => writeFile(path, text, { mode: 0o600 });

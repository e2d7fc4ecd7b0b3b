import { messageOf, Refusal, UserError } from "../../shared/util/errors.ts";
import { pathFolders } from "../../shared/util/executables.ts";
import type { Caller } from "./cache.ts";
import { condaFolder, findConda, installFromConda } from "./conda.ts";
import { type Archive, envtestFolder, installFromArchive, officialArchive } from "./envtest.ts";
import { type Binaries, findBinaries, KUBERNETES_VERSION } from "./find.ts";

const PACKAGES = [`kubernetes-server=${KUBERNETES_VERSION}`, `kubernetes-client=${KUBERNETES_VERSION}`, "etcd"];

/** Finds the control plane's programs, installing them into the cache if this machine has none that fit. */
export async function ensureBinaries(caller: Caller, archive: () => Archive = officialArchive): Promise<Binaries> {
  const { env, signal } = caller;
  const assets = env.KUBEBUILDER_ASSETS ? [env.KUBEBUILDER_ASSETS] : [];
  const present = await findBinaries([...assets, ...pathFolders(env), condaFolder(PACKAGES, env), envtestFolder(env)]);
  if (present) return present;

  const conda = findConda(env);
  try {
    const folder = await (conda ? installFromConda(conda, PACKAGES, caller) : installFromArchive(archive(), caller));
    const installed = await findBinaries([folder]);
    if (!installed) throw new UserError(`the programs in ${folder} do not run here; remove that folder`);
    return installed;
  } catch (error) {
    if (signal?.aborted) throw new Refusal("Interrupted; nothing was installed.");
    const programs = `etcd, kube-apiserver ${KUBERNETES_VERSION} and kubectl`;
    throw new UserError(`${messageOf(error)}\nTry again, or set KUBEBUILDER_ASSETS to a folder with ${programs}.`);
  }
}

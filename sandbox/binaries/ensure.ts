import { messageOf, Refusal, UserError } from "../../shared/util/errors.ts";
import type { Starter } from "../start.ts";
import { condaFolder, findConda, installFromConda } from "./conda.ts";
import { type Archive, envtestFolder, installFromArchive, officialArchive } from "./envtest.ts";
import { type Binaries, findBinaries, KUBERNETES_VERSION, pathFolders } from "./find.ts";

const PACKAGES = [`kubernetes-server=${KUBERNETES_VERSION}`, `kubernetes-client=${KUBERNETES_VERSION}`, "etcd"];

/** Finds the control plane's programs, installing them into the cache if this machine has none that fit. */
export async function ensureBinaries(starter: Starter, archive: () => Archive = officialArchive): Promise<Binaries> {
  const { env, signal } = starter;
  const assets = env.KUBEBUILDER_ASSETS ? [env.KUBEBUILDER_ASSETS] : [];
  const present = await findBinaries([...assets, ...pathFolders(env), condaFolder(PACKAGES, env), envtestFolder(env)]);
  if (present) return present;

  const conda = findConda(env);
  try {
    const folder = await (conda ? installFromConda(conda, PACKAGES, starter) : installFromArchive(archive(), starter));
    const installed = await findBinaries([folder]);
    if (!installed) throw new UserError(`the programs in ${folder} do not run here; remove that folder`);
    return installed;
  } catch (error) {
    if (signal?.aborted) throw new Refusal("Interrupted; nothing was installed.");
    const programs = `etcd, kube-apiserver ${KUBERNETES_VERSION} and kubectl`;
    throw new UserError(`${messageOf(error)}\nTry again, or set KUBEBUILDER_ASSETS to a folder with ${programs}.`);
  }
}

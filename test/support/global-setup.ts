import { dirname } from "node:path";
import { findConda, installFromConda } from "../../sandbox/binaries/conda.ts";
import { ensureBinaries } from "../../sandbox/binaries/ensure.ts";
import { KUBERNETES_VERSION } from "../../sandbox/binaries/find.ts";
import { executablesIn } from "../../shared/util/executables.ts";

export const installer = { env: process.env, progress: (step) => process.stderr.write(`${step}\n`) };

/** A program from beside the API server, or else from conda-forge. Nothing where it cannot be had. */
async function ensureTool(name, condaPackage, binaries) {
  const [present] = executablesIn([dirname(binaries["kube-apiserver"])], name);
  const conda = findConda(process.env);
  if (present || !conda) return present;
  return executablesIn([await installFromConda(conda, [condaPackage], installer)], name)[0];
}

/** Installing is the one step that needs the network, so it happens here, before the socket guard is up. */
export default async function setup() {
  const binaries = await ensureBinaries(installer);
  const kubelet = await ensureTool("kubelet", `kubernetes-node=${KUBERNETES_VERSION}`, binaries);
  const helm = await ensureTool("helm", "kubernetes-helm", binaries);
  const prometheus = await ensureTool("prometheus", "prometheus", binaries);
  const promtool = await ensureTool("promtool", "prometheus", binaries);
  process.env.SANDBOX_BINARIES = JSON.stringify({ ...binaries, kubelet, helm, prometheus, promtool });
}

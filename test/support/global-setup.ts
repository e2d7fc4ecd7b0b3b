import { execFileSync } from "node:child_process";
import { delimiter, dirname, join } from "node:path";
import { cacheFolder, installOnce } from "../../sandbox/binaries/cache.ts";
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

/** conda-forge's Prometheus comes without it. Debian's package is only unpacked, as installing it starts a server. */
async function ensurePromtool() {
  const [present] = executablesIn(process.env.PATH.split(delimiter), "promtool");
  const unpack = async (cwd) => {
    execFileSync("sh", ["-c", "apt-get download prometheus && dpkg-deb --extract *.deb ."], { cwd, stdio: "ignore" });
    return join(cwd, "usr/bin");
  };
  const folder = join(cacheFolder(process.env), "debian-prometheus");
  return (
    present ??
    installOnce(folder, unpack).then(
      () => join(folder, "promtool"),
      () => undefined,
    )
  );
}

/** Installing is the one step that needs the network, so it happens here, before the socket guard is up. */
export default async function setup() {
  const binaries = await ensureBinaries(installer);
  const kubelet = await ensureTool("kubelet", `kubernetes-node=${KUBERNETES_VERSION}`, binaries);
  const helm = await ensureTool("helm", "kubernetes-helm", binaries);
  const prometheus = await ensureTool("prometheus", "prometheus", binaries);
  const promtool = await ensurePromtool();
  const actionlint = await ensureTool("actionlint", "actionlint", binaries);
  process.env.SANDBOX_BINARIES = JSON.stringify({ ...binaries, kubelet, helm, prometheus, promtool, actionlint });
}

// Builds manifests/Dockerfile with buildah, with no container engine and no image registry. It needs root.
// Its base is a stand-in under the real one's name: Debian's smallest system, with conda-forge's Node.js.
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { cacheFolder, installOnce } from "../../sandbox/binaries/cache.ts";
import { findConda, installFromConda } from "../../sandbox/binaries/conda.ts";
import { executablesIn, pathFolders } from "../../shared/util/executables.ts";
import { installer } from "../support/global-setup.ts";

const DOCKERFILE = "manifests/Dockerfile";

const exec = (program, ...args) =>
  execFileSync(program, args, { encoding: "utf8", stdio: ["ignore", "pipe", "inherit"] }).trim();

async function commitStandIn(conda) {
  const [, base, major] = /^FROM (node:(\d+)\S*)/m.exec(readFileSync(DOCKERFILE, "utf8"));
  const debian = await installOnce(join(cacheFolder(process.env), "debian-bookworm-minbase"), async (scratch) => {
    installer.progress("Installing Debian with debootstrap (once)");
    exec("debootstrap", "--variant=minbase", "bookworm", join(scratch, "root"));
    return join(scratch, "root");
  });
  const node = await installFromConda(conda, [`nodejs=${major}`], installer, ".");

  installer.progress(`Committing a stand-in for ${base}`);
  const container = exec("buildah", "from", "scratch");
  exec("buildah", "copy", container, debian, "/");
  exec("buildah", "copy", container, node, "/usr/local");
  // conda's OpenSSL would look for its settings where it was first installed.
  const variables = ["PATH=/usr/local/bin:/usr/bin:/bin", "OPENSSL_CONF=/usr/local/ssl/openssl.cnf"];
  exec("buildah", "config", ...variables.map((variable) => `--env=${variable}`), container);
  exec("buildah", "commit", "--quiet", "--rm", container, base);
}

export default async function setup() {
  const conda = findConda(process.env);
  const hasTools = ["buildah", "debootstrap"].every((name) => executablesIn(pathFolders(process.env), name).length);
  if (!conda || !hasTools || process.getuid() !== 0) {
    throw new Error("building the image needs root, buildah, debootstrap, and micromamba, mamba or conda");
  }

  // A store of its own, so that the stand-in is never taken for the real base.
  const folder = mkdtempSync(join(tmpdir(), "aks-karpenter-image-"));
  // Not `rmSync`: it would block Vitest for so long that the worker seemed to have missed its time to stop.
  const removeFolder = () => rm(folder, { recursive: true, force: true });
  const [storage, npmrc] = [join(folder, "storage.conf"), join(folder, "npmrc")];
  writeFileSync(storage, `[storage]\ndriver = "vfs"\ngraphroot = "${folder}/graph"\nrunroot = "${folder}/run"\n`);
  Object.assign(process.env, { CONTAINERS_STORAGE_CONF: storage, BUILDAH_ISOLATION: "chroot" });
  // The build's `npm ci` takes its packages from this machine's cache, which files them under the registry's address.
  writeFileSync(npmrc, `offline=true\nregistry=${exec("npm", "config", "get", "registry")}\n`);
  const npmCache = exec("npm", "config", "get", "cache");

  try {
    await commitStandIn(conda);
    installer.progress(`Building ${DOCKERFILE}`);
    exec(
      ...["buildah", "build", "--pull-never", "--file", DOCKERFILE, "--ignorefile", `${DOCKERFILE}.dockerignore`],
      ...["--volume", `${npmrc}:/root/.npmrc:ro`, "--volume", `${npmCache}:/root/.npm`, "--tag", "aks-karpenter", "."],
    );
    process.env.IMAGE_CONTAINER = exec("buildah", "from", "--pull-never", "aks-karpenter");
  } catch (error) {
    await removeFolder();
    throw error;
  }
  return removeFolder;
}

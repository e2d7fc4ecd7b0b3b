import { createHash } from "node:crypto";
import { createWriteStream } from "node:fs";
import { mkdir } from "node:fs/promises";
import { arch, platform } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { extract } from "tar";
import { messageOf, UserError } from "../../shared/util/errors.ts";
import type { Caller } from "./cache.ts";
import { cacheFolder, installOnce } from "./cache.ts";

const RELEASE = "envtest-v1.34.1";
const RELEASES_URL = "https://github.com/kubernetes-sigs/controller-tools/releases/download";
const PROGRESS_STEP_BYTES = 10_000_000;

const SHA512: Record<string, string> = {
  "linux-amd64":
    "c5e7c237ae18a8c65d0df1214b864ecd19aa9ff4f1383dbd477c202546d778c0f74efe15750ec38f57d8de26ba17cd62f404446cdd3c975399a5d4589de35cdd",
  "linux-arm64":
    "bf13d2456183e66d084e28e1c9eed6a408fb77a06d8d1fd0461a7d9bc0c90b63d29ea67870b28f80d1f992acb026007d6f43987753c859c81d6a78bc1ca2c903",
  "darwin-amd64":
    "d9e0464dc1708c36ab41147b5e364c8b8e201eafc14c299dcbe58ebeaa82c651b8e834647167a951ded8c6d08c616aadbae1673a54743f9c8fa15a278c78c0c0",
  "darwin-arm64":
    "43d7c10b74100d20044df7c73be03e26f8243a9cb7c1d3035e581ee7bb0c7ffcaf759b9e182186b5bb2f47d1608835414ca443181a02d9ecb6c9cf04b43e3809",
};

export interface Archive {
  url: string;
  sha512: string;
}

export function officialArchive(): Archive {
  const machine = `${platform()}-${arch() === "x64" ? "amd64" : arch()}`;
  const sha512 = SHA512[machine];
  if (!sha512) throw new UserError(`no envtest archive is published for ${machine}`);
  return { url: `${RELEASES_URL}/${RELEASE}/${RELEASE}-${machine}.tar.gz`, sha512 };
}

export const envtestFolder = (env: NodeJS.ProcessEnv): string => join(cacheFolder(env), RELEASE);

/** Installs etcd, kube-apiserver and kubectl into the cache, once. Returns the folder that holds them. */
export function installFromArchive(archive: Archive, caller: Caller): Promise<string> {
  return installOnce(envtestFolder(caller.env), async (scratch) => {
    const file = join(scratch, "archive.tar.gz");
    const sha512 = await download(archive.url, file, caller).catch((error) => {
      throw new UserError(`cannot download ${archive.url}: ${messageOf(error)}`);
    });
    if (sha512 !== archive.sha512) throw new UserError(`${archive.url} does not match its checksum, and was discarded`);
    const unpacked = join(scratch, "unpacked");
    await mkdir(unpacked);
    await extract({ file, cwd: unpacked, strip: 2, strict: true, preserveOwner: false });
    return unpacked;
  });
}

/** Returns the file's SHA-512. */
async function download(url: string, file: string, { progress, signal }: Caller): Promise<string> {
  progress(`Downloading ${RELEASE} (once)`);
  const { ok, status, body } = await fetch(url, { signal });
  if (!ok || !body) throw new Error(`the server answered ${status}`);
  const hash = createHash("sha512");
  let unreported = 0;
  let total = 0;
  async function* measure(chunks: AsyncIterable<Uint8Array>) {
    for await (const chunk of chunks) {
      hash.update(chunk);
      total += chunk.length;
      unreported += chunk.length;
      if (unreported >= PROGRESS_STEP_BYTES) progress(`Downloaded ${Math.floor(total / 1e6)} MB`);
      unreported %= PROGRESS_STEP_BYTES;
      yield chunk;
    }
  }
  await pipeline(measure(body), createWriteStream(file));
  return hash.digest("hex");
}

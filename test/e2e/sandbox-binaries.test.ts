import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { create } from "tar";
import { describe, expect, it, onTestFinished } from "vitest";
import { ensureBinaries } from "../../sandbox/binaries/ensure.ts";
import { scratchFolder } from "../support/run.ts";

const FITTING = {
  etcd: "etcd Version: 3.6.4",
  "kube-apiserver": "Kubernetes v1.34.1",
  kubectl: "Client Version: v1.34.1",
};

function programs(versions, folder = scratchFolder()) {
  mkdirSync(folder, { recursive: true });
  for (const [name, version] of Object.entries(versions)) {
    writeFileSync(join(folder, name), `#!/bin/sh\necho '${version}'\n`, { mode: 0o755 });
  }
  return folder;
}

/** A machine with an empty cache, whose only archive is served from this process. */
async function machine(env = {}, { status = 200, sha512 = undefined } = {}) {
  const root = scratchFolder();
  programs(FITTING, join(root, "controller-tools/envtest"));
  const bytes = await create({ cwd: root, gzip: true }, ["controller-tools"]).concat();
  const seen = { downloads: 0, steps: [] };
  const server = createServer((_, response) => {
    seen.downloads++;
    response.writeHead(status).end(bytes);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());

  const url = `http://127.0.0.1:${server.address().port}/envtest.tar.gz`;
  const archive = { url, sha512: sha512 ?? createHash("sha512").update(bytes).digest("hex") };
  const starter = { env: { XDG_CACHE_HOME: root, ...env }, progress: (step) => seen.steps.push(step) };
  return { seen, cache: join(root, "aks-karpenter"), ensure: () => ensureBinaries(starter, () => archive) };
}

describe("programs that are already on the machine", () => {
  it("are taken from KUBEBUILDER_ASSETS before the PATH", async () => {
    const assets = programs(FITTING);
    const path = programs({ ...FITTING, "kube-scheduler": "Kubernetes v1.34.3" });
    const { ensure, seen } = await machine({ KUBEBUILDER_ASSETS: assets, PATH: path });
    expect(await ensure()).toMatchObject({
      etcd: join(assets, "etcd"),
      "kube-scheduler": join(path, "kube-scheduler"),
    });
    expect(seen).toEqual({ downloads: 0, steps: [] });
  });

  it.each([
    ["kube-apiserver", "Kubernetes v1.29.0"],
    ["etcd", "etcd Version: 3.3.25"],
    ["kubectl", "no version at all"],
  ])("are passed over when %s says %s", async (name, version) => {
    const path = programs(FITTING);
    const { ensure } = await machine({ KUBEBUILDER_ASSETS: programs({ ...FITTING, [name]: version }), PATH: path });
    expect((await ensure())[name]).toBe(join(path, name));
  });
});

describe("the envtest archive", () => {
  it("is downloaded once, and needs no controller manager", async () => {
    const { ensure, seen, cache } = await machine();
    const binaries = await ensure();
    expect(binaries["kube-apiserver"]).toBe(join(cache, "envtest-v1.34.1/kube-apiserver"));
    expect(binaries["kube-controller-manager"]).toBeUndefined();
    expect(await ensure()).toEqual(binaries);
    expect(seen).toEqual({ downloads: 1, steps: ["Downloading envtest-v1.34.1 (once)"] });
  });

  it("ends up as one whole install when several first runs race, or one was killed", async () => {
    const { ensure, cache } = await machine();
    mkdirSync(join(cache, "envtest-v1.34.1.partial-killed"), { recursive: true });
    const results = await Promise.all([ensure(), ensure(), ensure(), ensure()]);
    expect(new Set(results.map(({ etcd }) => etcd)).size).toBe(1);
    expect(readdirSync(cache)).toEqual(["envtest-v1.34.1"]);
  });

  it.each([
    ["has another checksum", { sha512: "00" }, /does not match its checksum.*KUBEBUILDER_ASSETS/s],
    ["is not there", { status: 404 }, /cannot download .*answered 404.*KUBEBUILDER_ASSETS/s],
  ])("leaves nothing in the cache when it %s", async (_, fault, message) => {
    const { ensure, cache } = await machine({}, fault);
    await expect(ensure()).rejects.toThrow(message);
    expect(readdirSync(cache)).toEqual([]);
  });
});

describe.each(["micromamba", "mamba", "conda"])("with %s on the PATH", (name) => {
  function installer(body) {
    const folder = scratchFolder();
    writeFileSync(join(folder, name), `#!/bin/sh\nPATH=/bin:/usr/bin\n${body}\n`, { mode: 0o755 });
    return folder;
  }

  it("the programs are installed once, from conda-forge alone", async () => {
    const calls = join(scratchFolder(), "calls");
    const PATH = installer(`echo "$@" >> '${calls}'; mkdir -p "$5"; cp -R '${programs(FITTING)}' "$5/bin"`);
    const { ensure, seen, cache } = await machine({ PATH });
    expect((await ensure()).etcd).toContain(cache);
    await ensure();
    expect(readFileSync(calls, "utf8")).toMatch(
      /^create .* --override-channels --channel conda-forge kubernetes-server=1.34 kubernetes-client=1.34 etcd\n$/,
    );
    expect(seen).toEqual({ downloads: 0, steps: [expect.stringContaining(`with ${name}`)] });
  });

  it("a failed install says why", async () => {
    const { ensure, cache } = await machine({ PATH: installer("echo 'no such package' >&2; exit 1") });
    await expect(ensure()).rejects.toThrow(new RegExp(`${name} could not install.*no such package`, "s"));
    expect(readdirSync(cache)).toEqual([]);
  });
});

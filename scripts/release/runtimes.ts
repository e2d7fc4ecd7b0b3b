// The single executable is our bundle appended to Bun. Its builds are large, so `npm ci` does not install them.
import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { extract } from "tar";
import { cacheFolder, installOnce } from "../../sandbox/binaries/cache.ts";

export const BUN_VERSION = "1.4.5";

export interface System {
  /** These two are as Go and krew name them. */
  os: "linux" | "darwin" | "windows";
  arch: "amd64" | "arm64";
  /** Bun's name for the build. The baseline builds need no AVX2, which virtual desktops and emulators may lack. */
  target: string;
  /** Of the npm package: `npm view @oven/TARGET@VERSION dist.integrity`. */
  integrity: string;
}

export const SYSTEMS: System[] = [
  {
    os: "linux",
    arch: "amd64",
    target: "bun-linux-x64-baseline",
    integrity: "sha512-s8yMwYcFnnrA178gji0gZbkE2WVDej/Ti1x770oPfihxyRxSMNhGhiAQNXV53aDeraZxksdvKV/RAdQBCd0qPA==",
  },
  {
    os: "linux",
    arch: "arm64",
    target: "bun-linux-aarch64",
    integrity: "sha512-4BXmsSKnjOrlGWqZV4x/oWa7AVoR+B6lCXddMzOAXBIm3t50eslg9wb66gmtW1AamEQ1l1CDvmmruysEhqOWMg==",
  },
  {
    os: "darwin",
    arch: "amd64",
    target: "bun-darwin-x64-baseline",
    integrity: "sha512-zqfLA5A4B+hYMh5WYzYSot3uZ06FzhdP0OEwQisEzdirYtXGj5cQFlfy31BGfNsAsk1Gd/w/OxJ/jqqJ3cMclw==",
  },
  {
    os: "darwin",
    arch: "arm64",
    target: "bun-darwin-aarch64",
    integrity: "sha512-4MIFXHmctH2EhAxLXm2/qxNtv17dFtLJylvaOCsrgq6KSqHTs6eW5YSrJjRbJxYUJaR901fsN8JfZOa+CsWpWQ==",
  },
  {
    os: "windows",
    arch: "amd64",
    target: "bun-windows-x64-baseline",
    integrity: "sha512-/U3Dc74uGqE6EUqef7mPtg9KwJs7iJH4JHRMfIZIn18MrJh6Xz4gVvWDXRvzCL2j8wPlTnJVyrO4n7Qq4uM7TQ==",
  },
];

export function thisSystem(): System {
  const native = process.arch.replace("x64", "amd64");
  const system = SYSTEMS.find(({ os, arch }) => os === process.platform && arch === native);
  if (!system) throw new Error("a release is built on Linux or macOS, on amd64 or arm64");
  return system;
}

export const executableName = (name: string, { os }: System): string => (os === "windows" ? `${name}.exe` : name);

/** The path of Bun for `system`. It is fetched once, from the registry that npm is set to use. */
export async function runtimeFor(system: System): Promise<string> {
  const spec = `@oven/${system.target}@${BUN_VERSION}`;
  const folder = await installOnce(join(cacheFolder(process.env), `${system.target}-${BUN_VERSION}`), async (cwd) => {
    console.log(`fetching ${spec} (once)`);
    const { stdout } = await promisify(execFile)("npm", ["pack", "--json", "--pack-destination", cwd, spec]);
    const [{ filename, integrity }] = JSON.parse(stdout);
    if (integrity !== system.integrity) throw new Error(`${spec} has the sum ${integrity}, not ${system.integrity}`);
    await extract({ file: join(cwd, filename), cwd });
    return join(cwd, "package", "bin");
  });
  return join(folder, executableName("bun", system));
}

// Builds release/aks-karpenter.tar.gz and its krew manifest. The argument is the URL at which the archive will be served.
import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { create } from "tar";
import { parse, stringify } from "yaml";
import { files, version } from "../package.json";

const folder = "release";
const archive = join(folder, "aks-karpenter.tar.gz");
const [uri = pathToFileURL(resolve(archive)).href] = process.argv.slice(2);

mkdirSync(folder, { recursive: true });
await create({ file: archive, gzip: true, portable: true, mtime: new Date(0) }, ["LICENSE", "package.json", ...files]);

const manifest = parse(readFileSync("manifests/krew.yaml", "utf8"));
manifest.spec.version = `v${version}`;
Object.assign(manifest.spec.platforms[0], {
  uri,
  sha256: createHash("sha256").update(readFileSync(archive)).digest("hex"),
});
writeFileSync(join(folder, "aks-karpenter.yaml"), stringify(manifest));
console.log(`wrote ${archive} and ${join(folder, "aks-karpenter.yaml")}`);

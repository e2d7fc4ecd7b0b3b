// Builds release/aks-karpenter.tar.gz and its krew manifest. The argument is the URL at which the archive will be served.
import { mkdirSync } from "node:fs";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { files } from "../package.json";
import { RELEASE, sha256Of, writeKrewManifest, writeTarball } from "./release/files.ts";

const archive = join(RELEASE, "aks-karpenter.tar.gz");
const [uri = pathToFileURL(resolve(archive)).href] = process.argv.slice(2);

mkdirSync(RELEASE, { recursive: true });
await writeTarball(archive, ["LICENSE", "package.json", ...files]);

const selector = { matchExpressions: [{ key: "os", operator: "In", values: ["darwin", "linux"] }] };
const manifest = writeKrewManifest(
  [{ selector, uri, sha256: sha256Of(archive), bin: "dist/plugin/kubectl-aks_karpenter.js" }],
  "This plugin needs Node.js 20.19 or later on the PATH.\n",
);
console.log(`wrote ${archive} and ${manifest}`);

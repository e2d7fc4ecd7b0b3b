// Bundles the executables. Whatever sits behind a dynamic import becomes a chunk that is read only when needed.
import { rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";
import { noticesFor } from "./notices.js";

// The pods' programs are bundled apart from the plugin, so that the image holds nothing of the sandbox.
const bundles = {
  "dist/plugin": {
    "kubectl-aks_karpenter": "plugin/main.ts",
    "kubectl_complete-aks_karpenter": "plugin/completion/main.ts",
    "sandbox-supervisor": "sandbox/main.ts",
  },
  "dist/cluster": { "aks-karpenter-webhook": "webhook/main.ts", "aks-karpenter-controller": "controller/main.ts" },
};

rmSync("dist", { recursive: true, force: true });
const builds = await Promise.all(
  Object.entries(bundles).map(([outdir, entryPoints]) =>
    build({
      entryPoints,
      outdir,
      chunkNames: "chunks/[name]-[hash]",
      bundle: true,
      splitting: true,
      minify: true,
      format: "esm",
      platform: "node",
      target: "node20.19",
      alias: {
        // Its CommonJS build can be neither shaken nor imported lazily by name.
        yaml: "./node_modules/yaml/browser/index.js",
        "node-fetch": "./scripts/native-fetch.js",
        "string-width": "./scripts/plain-width.js",
      },
      // Bundled CommonJS packages still call require() for Node's own modules.
      banner: { js: 'import{createRequire as __require_}from"node:module";const require=__require_(import.meta.url);' },
      metafile: true,
      logLevel: "warning",
    }),
  ),
);
writeFileSync(
  "dist/THIRD-PARTY-NOTICES.txt",
  noticesFor(builds.flatMap(({ metafile }) => Object.keys(metafile.inputs))),
);

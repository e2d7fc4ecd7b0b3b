// Bundles the executables. Whatever sits behind a dynamic import becomes a chunk that is read only when needed.
import { rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";
import { bundleOptions } from "./bundle-options.js";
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
      ...bundleOptions,
      entryPoints,
      outdir,
      chunkNames: "chunks/[name]-[hash]",
      splitting: true,
    }),
  ),
);
writeFileSync(
  "dist/THIRD-PARTY-NOTICES.txt",
  noticesFor(builds.flatMap(({ metafile }) => Object.keys(metafile.inputs))),
);

import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { extract } from "tar";
import { thisSystem } from "../../scripts/release/runtimes.ts";

/** Makes the executable in this machine's archive the plugin that the tests run. */
export default async function setup() {
  const { os, arch } = thisSystem();
  const file = `release/aks-karpenter-${os}-${arch}.tar.gz`;
  if (!existsSync(file)) throw new Error(`there is no ${file}; \`npm run release -- --native\` builds it`);
  const cwd = mkdtempSync(join(tmpdir(), "aks-karpenter-archive-"));
  await extract({ file, cwd });
  process.env.PLUGIN_EXECUTABLE = join(cwd, "kubectl-aks_karpenter");
  return () => rmSync(cwd, { recursive: true });
}

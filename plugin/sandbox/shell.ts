import { symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { writePrivate } from "./folder.ts";
import type { Variables } from "./plan.ts";
import type { Site } from "./site.ts";

const PLUGIN = "kubectl-aks_karpenter";

/** One word for `sh`, whatever `text` holds. */
export const shellWord = (text: string): string =>
  /^[\w./:@-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;

/** Writes the file that a user sources, and the kubectl and plugin that it puts on the PATH. */
export async function writeShellFiles({ folder, plan, node }: Site, variables: Variables): Promise<void> {
  await symlink(plan.binaries.kubectl, join(folder.bin, "kubectl"));
  const plugin = `#!/bin/sh\nexec ${shellWord(node)} ${shellWord(join(plan.dist, "plugin", `${PLUGIN}.js`))} "$@"\n`;
  await writeFile(join(folder.bin, PLUGIN), plugin, { mode: 0o755 });

  const exports = Object.entries(variables).map(([name, value]) => `export ${name}=${shellWord(value)}\n`);
  await writePrivate(folder.env, `${exports.join("")}export PATH=${shellWord(folder.bin)}:"$PATH"\n`);
}

import { join } from "node:path";
import { describe } from "vitest";
import { parseAllDocuments } from "yaml";
import { installedBinaries } from "./binaries.ts";
import { ROOT, run } from "./run.ts";

export const CHART = join(ROOT, "manifests/chart");
const { helm: helmPath } = await installedBinaries();

/** Skips where Helm cannot be had, but never in CI. */
export const describeWithHelm = describe.skipIf(!helmPath && !process.env.CI);

export const helm = (args, values = {}) => run(helmPath, [...args, "--values", "-"], { input: JSON.stringify(values) });

export const objectsIn = (yaml) =>
  parseAllDocuments(yaml, { version: "1.1" }).flatMap((document) => document.toJS() ?? []);

export async function helmTemplate(values, namespace = "aks-karpenter") {
  const { code, stdout, stderr } = await helm(["template", "aks-karpenter", CHART, "--namespace", namespace], values);
  if (code !== 0) throw new Error(stderr);
  return stdout;
}

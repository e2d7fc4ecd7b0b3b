import { readFile } from "node:fs/promises";
import { messageOf, UserError } from "../../shared/errors.ts";
import { isRecord } from "../../shared/json.ts";
import type { CustomResourceDefinition } from "../../shared/kube/objects.ts";
import { documentsOf } from "../manifests/documents.ts";
import { filesAt, readBounded } from "../manifests/files.ts";
import type { SandboxPlan } from "./plan.ts";

export interface Inputs {
  crds: CustomResourceDefinition[];
  skus?: unknown;
  prices?: unknown;
}

/** The contents of the files that a plan names. */
export const readInputs = async (plan: SandboxPlan): Promise<Inputs> => ({
  crds: await readCrds(plan.crds),
  skus: await readRecording("skus", plan.skus),
  prices: await readRecording("prices", plan.prices),
});

async function readCrds(path: string): Promise<CustomResourceDefinition[]> {
  const files = await Promise.all(filesAt(path, false).map(async (file) => [...documentsOf(file, await readBounded(file))]));
  const crds = files.flat().map(({ value }) => value).filter(isCrd);
  if (crds.length === 0) throw new UserError(`${path} holds no CustomResourceDefinition; give --crds a folder that does`);
  return crds;
}

const isCrd = (value: unknown): value is CustomResourceDefinition =>
  isRecord(value) && value.kind === "CustomResourceDefinition";

async function readRecording(flag: string, file: string | undefined): Promise<unknown> {
  try {
    return file && JSON.parse(new TextDecoder().decode(await readFile(file)));
  } catch (error) {
    throw new UserError(`cannot read ${file} (${messageOf(error)}); give --${flag} a reply of Azure's, as JSON in UTF-8`);
  }
}

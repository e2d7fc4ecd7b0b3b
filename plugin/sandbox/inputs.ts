import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { parseAllDocuments } from "yaml";
import { messageOf, UserError } from "../../shared/errors.ts";
import type { CustomResourceDefinition } from "../../shared/kube/objects.ts";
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

async function readCrds(folder: string): Promise<CustomResourceDefinition[]> {
  const names = await readdir(folder).catch((error) => {
    throw new UserError(`cannot read CRDs from ${folder} (${messageOf(error)}); give --crds a folder of YAML files`);
  });
  const files = names.filter((name) => /\.(ya?ml|json)$/.test(name)).map((name) => join(folder, name));
  const crds = (await Promise.all(files.map(readCrdFile))).flat();
  if (crds.length === 0) throw new UserError(`${folder} holds no CustomResourceDefinition; give --crds one that does`);
  return crds;
}

async function readCrdFile(file: string): Promise<CustomResourceDefinition[]> {
  try {
    const objects = parseAllDocuments(await readFile(file, "utf8"), { intAsBigInt: true }).map((document) => {
      if (document.errors[0]) throw document.errors[0];
      return document.toJS();
    });
    return objects.filter((object) => object?.kind === "CustomResourceDefinition");
  } catch (error) {
    throw new UserError(`cannot read ${file}: ${messageOf(error)}`);
  }
}

async function readRecording(flag: string, file: string | undefined): Promise<unknown> {
  try {
    return file && JSON.parse(await readFile(file, "utf8"));
  } catch (error) {
    throw new UserError(`cannot read ${file} (${messageOf(error)}); give --${flag} a reply of Azure's, as JSON`);
  }
}

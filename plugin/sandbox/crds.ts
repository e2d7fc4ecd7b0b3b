import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { parseAllDocuments } from "yaml";
import { MINUTE } from "../../shared/clock.ts";
import { messageOf, UserError } from "../../shared/errors.ts";
import type { CustomResourceDefinition } from "../../shared/kube/objects.ts";
import type { Site } from "./site.ts";

export async function readCrds(folder: string): Promise<CustomResourceDefinition[]> {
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

/** Resolves once the API server serves the kind. */
export async function installCrd({ kube, clock, signal }: Site, crd: CustomResourceDefinition): Promise<void> {
  const { metadata } = await kube.crds.create(crd).catch((error) => {
    throw new UserError(`the API server refused the CRD ${crd.metadata?.name}: ${messageOf(error)}`);
  });
  const deadline = clock.now() + 2 * MINUTE;
  while (!isEstablished(await kube.crds.get(metadata.name))) {
    if (clock.now() > deadline) throw new UserError(`the CRD ${metadata.name} was not established; check its names`);
    await clock.sleep(100, signal);
  }
}

const isEstablished = (crd?: CustomResourceDefinition) =>
  crd?.status?.conditions?.some(({ type, status }) => type === "Established" && status === "True");

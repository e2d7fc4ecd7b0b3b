import { documentsOf } from "../../../shared/api/manifests/documents.ts";
import { readBounded, STDIN } from "../../../shared/api/manifests/files.ts";
import { layerOfAssignment } from "../../../shared/chart/values.ts";
import { UserError } from "../../../shared/util/errors.ts";
import { isRecord } from "../../../shared/util/json.ts";
import type { Context } from "../../cli/context.ts";

export interface ValueFlags {
  values?: string[];
  set?: string[];
  image?: string;
  standalone?: boolean;
}

/** The values that the command line gives, each layer winning over those before it. */
export async function layersFrom(flags: ValueFlags, context: Context): Promise<unknown[]> {
  const layers: unknown[] = [];
  for (const path of flags.values ?? []) layers.push(...(await readValues(path, context)));
  layers.push(...(flags.set ?? []).map(layerOfAssignment));
  if (flags.image) layers.push({ image: imageValues(flags.image) });
  if (flags.standalone) layers.push({ standalone: true });
  return layers;
}

function imageValues(reference: string) {
  const [, repository, tag = "", digest = ""] = /^(.*?)(?::([^/@:]*))?(?:@(.*))?$/s.exec(reference) ?? [];
  return { repository, tag, digest };
}

async function readValues(path: string, { host }: Context): Promise<unknown[]> {
  const name = path === STDIN ? "stdin" : path;
  const bytes = await readBounded(name, path === STDIN ? host.stdin : undefined);
  const documents = [...documentsOf(name, bytes)];
  // What a failed `configure > values.yaml` leaves.
  if (documents.length === 0) throw new UserError(`${name} holds no values; write it again, or leave out -f`);
  return documents.map(({ source, value }) => {
    if (!isRecord(value)) throw new UserError(`${source} is not a map of chart values; see the chart's values.yaml`);
    return value;
  });
}

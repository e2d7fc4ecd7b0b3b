import { layerOfAssignment } from "../../../shared/chart/values.ts";
import type { Context } from "../../cli/context.ts";
import { readValues } from "../../cli/values-file.ts";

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

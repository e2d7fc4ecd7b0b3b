import * as z from "zod";
import { UserError } from "../../../../shared/util/errors.ts";
import type { Context } from "../../../cli/context.ts";
import { nameOfFile } from "../../../cli/manifests.ts";
import { readValues } from "../../../cli/values-file.ts";

const withEnv = z.object({
  controller: z.object({ env: z.array(z.object({ name: z.string(), value: z.string().optional() })) }),
});

/** The variables that a file of chart values would give the controller, but for those that it only refers to. */
export async function plannedVariables(path: string, context: Context): Promise<Record<string, string>> {
  const layers = await readValues(path, context);
  const env = layers.map((layer) => withEnv.safeParse(layer).data?.controller.env).findLast(Boolean);
  if (!env) {
    throw new UserError(`${nameOfFile(path)} has no controller.env of names and text values; write it with configure`);
  }
  return Object.fromEntries(env.flatMap(({ name, value }) => (value === undefined ? [] : [[name, value]])));
}

import * as z from "zod";
import type { Deployment } from "../../../../shared/api/objects.ts";
import type { KubeClient } from "../../../../shared/kube/client.ts";
import { fromBase64 } from "../../../../shared/util/base64.ts";
import { UserError } from "../../../../shared/util/errors.ts";
import type { Context } from "../../../cli/context.ts";
import { nameOfFile } from "../../../cli/manifests.ts";
import { readValues } from "../../../cli/values-file.ts";

export const containerOf = ({ spec }: Deployment) => spec?.template.spec?.containers[0];

/** The variables that a Deployment gives its container. Of those in `env`, only the wanted ones are looked up. */
export async function containerEnv(
  kube: KubeClient,
  deployment: Deployment,
  isWanted: (name: string) => boolean,
): Promise<Record<string, string>> {
  const { namespace } = deployment.metadata;
  const dataOf = async (configMap?: { name?: string }, secret?: { name?: string }) => {
    if (configMap?.name) return (await kube.configMaps.in(namespace).get(configMap.name))?.data ?? {};
    const encoded = secret?.name ? (await kube.secrets.in(namespace).get(secret.name))?.data : undefined;
    return Object.fromEntries(Object.entries(encoded ?? {}).map(([key, value]) => [key, fromBase64(value)]));
  };

  const { env = [], envFrom = [] } = containerOf(deployment) ?? {};
  const variables: [string, string][] = [];
  for (const { prefix = "", configMapRef, secretRef } of envFrom) {
    for (const [key, value] of Object.entries(await dataOf(configMapRef, secretRef))) {
      variables.push([prefix + key, value]);
    }
  }
  for (const { name, value = "", valueFrom } of env.filter(({ name }) => isWanted(name))) {
    const { configMapKeyRef, secretKeyRef } = valueFrom ?? {};
    const key = (configMapKeyRef ?? secretKeyRef)?.key;
    const found = key ? (await dataOf(configMapKeyRef, secretKeyRef))[key] : value;
    if (found !== undefined) variables.push([name, found]);
  }
  return Object.fromEntries(variables.filter(([name]) => isWanted(name)));
}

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

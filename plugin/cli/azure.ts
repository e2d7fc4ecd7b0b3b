import type { Options } from "yargs";
import { Label } from "../../shared/api/names.ts";
import type { Node } from "../../shared/api/objects.ts";
import type { Arm } from "../../shared/azure/arm.ts";
import { parseProviderID } from "../../shared/azure/ids.ts";
import { SECOND } from "../../shared/util/clock.ts";
import { messageOf, UserError } from "../../shared/util/errors.ts";
import { userAgent } from "../../shared/util/version.ts";
import type { Context } from "./context.ts";

const flag = { type: "string", requiresArg: true, group: "Azure options:" } as const;

/** For a command that calls `connectAzure`. */
export const azureFlags = {
  subscription: { ...flag, describe: "Subscription ID (default: AZURE_SUBSCRIPTION_ID, else that of the nodes)" },
  location: { ...flag, alias: "region", describe: "Region (default: LOCATION, else that of the nodes)" },
} as const satisfies Record<string, Options>;

export interface AzureArgs {
  subscription?: string;
  location?: string;
  allContexts?: boolean;
}

/** Somebody is waiting at a terminal, so when Azure asks for a longer pause than this, the command fails. */
export const LONGEST_PAUSE_MS = 30 * SECOND;

/** Azure, under the admin's own login. The cluster is asked only for what flags and variables leave open. */
export async function connectAzure(context: Context, args: AzureArgs): Promise<Arm> {
  if (context.snapshot) throw new UserError("Azure is not asked under --snapshot");
  const [{ Arm }, { cloudOf }, { createCredential }, azure, { optional, readSettings }] = await Promise.all([
    import("../../shared/azure/arm.ts"),
    import("../../shared/azure/cloud.ts"),
    import("../../shared/azure/credential.ts"),
    import("../../shared/azure/settings.ts"),
    import("../../shared/service/settings.ts"),
  ]);
  const table = {
    ...azure.loginSettings,
    subscriptionId: { ...azure.placeSettings.subscriptionId, flag: "subscription", schema: optional(azure.uuid) },
    location: { ...azure.placeSettings.location, flag: "location", schema: optional(azure.region) },
  };
  const settings = readSettings(table, { flags: { ...args }, env: context.host.env }, azure.checkLoginSettings);
  const isGiven = settings.subscriptionId && settings.location;
  const ofNodes = isGiven && !args.allContexts ? undefined : await placeOfNodes(context);
  const found = { ...ofNodes, location: azure.region.safeParse(ofNodes?.location).data };
  // One region in the environment must not set the prices of every cluster.
  const [first, second] = args.allContexts ? [found, settings] : [settings, found];
  const subscriptionId = first.subscriptionId ?? second.subscriptionId;
  const location = first.location ?? second.location;
  if (!subscriptionId || !location) {
    const missing = [!subscriptionId && "--subscription", !location && "--location"].filter(Boolean).join(" and ");
    throw new UserError(`pass ${missing}: ${ofNodes?.problem ?? "no node of the cluster says where in Azure it is"}`);
  }
  return new Arm({
    cloud: cloudOf(settings),
    credential: createCredential(settings),
    subscriptionId,
    location,
    apiVersions: settings.apiVersions,
    userAgent: userAgent("plugin"),
    clock: context.clock,
    longestPauseMs: LONGEST_PAUSE_MS,
  });
}

export async function placeOfNodes(
  context: Context,
): Promise<{ subscriptionId?: string; location?: string; problem?: string }> {
  try {
    const kube = await context.kube();
    const query = { labelSelector: Label.region, limit: "10" };
    const { items } = await kube.request<{ items: Node[] }>({ method: "GET", path: "/api/v1/nodes", query });
    const places = items.map(({ metadata, spec }) => ({
      subscriptionId: parseProviderID(spec?.providerID ?? "")?.subscriptionId,
      location: metadata.labels?.[Label.region],
    }));
    return places.find(({ subscriptionId }) => subscriptionId) ?? {};
  } catch (error) {
    return { problem: `the cluster's nodes cannot be read (${messageOf(error)})` };
  }
}

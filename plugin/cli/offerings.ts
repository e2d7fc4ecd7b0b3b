import type { Options } from "yargs";
import type { Offerings } from "../../shared/scheduling/types.ts";
import type { ClusterState } from "../../shared/state/cluster-state.ts";
import { messageOf, UserError } from "../../shared/util/errors.ts";
import { type AzureArgs, azureFlags, connectAzure } from "./azure.ts";
import type { Context } from "./context.ts";

const file = { type: "string", requiresArg: true, group: "Azure options:" } as const;

/** For a command that calls `loadOfferings` or `offeringsIfAny`. */
export const offeringFlags = {
  ...azureFlags,
  skus: { ...file, describe: "A saved reply of the Resource SKUs API, in place of an Azure login" },
  prices: { ...file, describe: "A saved reply of the Retail Prices API, to go with --skus" },
} as const satisfies Record<string, Options>;

export interface OfferingArgs extends AzureArgs {
  skus?: string;
  prices?: string;
}

/** What each of the state's classes can launch, from Azure or from files. It warns of missing prices or quota. */
export async function loadOfferings(context: Context, args: OfferingArgs, state: ClusterState): Promise<Offerings> {
  if (args.skus !== undefined) {
    const { recordedOfferings } = await import("./recorded-offerings.ts");
    return recordedOfferings(context, { ...args, skus: args.skus }, state);
  }
  if (args.prices !== undefined) throw new UserError("--prices needs --skus; give both, or neither to ask Azure");
  if (state.classes.size === 0) return new Map();

  const [arm, { providerFor }] = await Promise.all([connectAzure(context, args), import("./instance-types.ts")]);
  const provider = providerFor(context, arm);
  context.progress(`Reading the sizes, prices and quota of ${arm.location}`);
  const offerings = await provider.listByClass(state.classes.values());
  for (const [what, error] of Object.entries(provider.failures)) {
    if (error) context.warn(`going on without ${what}: ${messageOf(error)}`);
  }
  return offerings;
}

/** For a command that has something to say without Azure. A file that was named and cannot be used is still an error. */
export async function offeringsIfAny(
  context: Context,
  args: OfferingArgs,
  state: ClusterState,
): Promise<{ offerings: Offerings; problem?: undefined } | { offerings?: undefined; problem: string }> {
  try {
    return { offerings: await loadOfferings(context, args, state) };
  } catch (error) {
    if (args.skus !== undefined || args.prices !== undefined) throw error;
    return { problem: `Azure's VM sizes could not be read (${messageOf(error)}); log in, or pass --skus and --prices` };
  }
}

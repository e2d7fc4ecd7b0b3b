import { today } from "../../../shared/explain/assess/today.ts";
import type { ClusterState } from "../../../shared/model/cluster-state.ts";
import { UserError } from "../../../shared/util/errors.ts";
import { count } from "../../../shared/util/words.ts";
import { PROGRAM } from "../../cli/command.ts";
import type { Context } from "../../cli/context.ts";
import { loadRegionSizes, type OfferingArgs, worldIn } from "../../cli/offerings.ts";
import { AGENT_POOL_COLUMNS } from "../../output/agent-pools.ts";
import { remark, warnAll } from "../../output/layout.ts";
import { hourly, monthly } from "../../output/text.ts";

/** `cost` on a cluster that has no Karpenter yet. */
export async function showAgentPools(context: Context, args: OfferingArgs, state: ClusterState): Promise<void> {
  if (state.nodes.size === 0)
    throw new UserError("the cluster has no Karpenter, and no Node that you may list; check the context");
  const { items, hourlyPrice, warnings } = today(worldIn(context, state, await loadRegionSizes(context, args, state)));
  await context.print({ items, columns: AGENT_POOL_COLUMNS, extra: { hourlyPrice, warnings } });
  const total =
    hourlyPrice === null ? "an unknown price" : `${hourly(hourlyPrice)} an hour, or ${monthly(hourlyPrice)} a month`;
  remark(
    context,
    `${count(state.nodes.size, "node")}: ${total}. \`${PROGRAM} assess\` shows what Karpenter would save.`,
  );
  warnAll(context, warnings);
}

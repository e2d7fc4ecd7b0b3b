import { Label } from "../../../shared/api/names.ts";
import { keyOf } from "../../../shared/api/objects.ts";
import { bufferReports } from "../../../shared/explain/buffers.ts";
import { commitmentUses } from "../../../shared/explain/cost/commitments.ts";
import { achievablePrices, poolCost } from "../../../shared/explain/cost/pool-cost.ts";
import { billedFor, clusterBill, type Grouping, isBilled, sharesOf } from "../../../shared/explain/cost/shares.ts";
import type { ClusterState } from "../../../shared/model/cluster-state.ts";
import { type Kind, SCHEDULING_KINDS, unknownKinds } from "../../../shared/model/kinds.ts";
import { unmanagedNodes } from "../../../shared/model/prices.ts";
import type { World } from "../../../shared/model/world.ts";
import { roundedSaving } from "../../../shared/planner/consolidation/cost.ts";
import { choosePools } from "../../../shared/sources/live.ts";
import { sum } from "../../../shared/util/collections.ts";
import { requireKnown, UserError } from "../../../shared/util/errors.ts";
import { count, shorten } from "../../../shared/util/words.ts";
import { allContextsFlag, defineCommand, OUTPUT_FORMATS, outputFlags, snapshotFlag } from "../../cli/command.ts";
import type { Context } from "../../cli/context.ts";
import { tuneForSimulation } from "../../cli/engine.ts";
import { parseSince, sinceFlag } from "../../cli/history.ts";
import { loadRegionSizes, namesFiles, offeringFlags, rulesFlag, worldIn } from "../../cli/offerings.ts";
import { nodePoolFlag } from "../../cli/select.ts";
import { remark, warnAll } from "../../output/layout.ts";
import { showAgentPools } from "./agent-pools.ts";
import { periodReport, printPeriod } from "./period.ts";
import { type CostReport, printCost, printShares, type SharesReport } from "./print.ts";

tuneForSimulation();

export default defineCommand({
  usage: "cost",
  describe: "Show what each NodePool costs, who pays, and what would save most",
  options: (parser) =>
    parser.options({
      by: { type: "string", requiresArg: true, describe: "Divide the price by namespace, workload, node or label:KEY" },
      namespace: {
        alias: "n",
        type: "string",
        requiresArg: true,
        describe: "Only this namespace's share, by workload unless --by says otherwise",
      },
      ...sinceFlag("What was spent in this period, such as 30d, and in the one before"),
      ...nodePoolFlag,
      ...outputFlags,
      output: { ...outputFlags.output, choices: [...OUTPUT_FORMATS, "csv"] },
      ...snapshotFlag,
      ...allContextsFlag,
      ...offeringFlags,
      ...rulesFlag,
    }),
  examples: [
    ["cost", "Where does the money go, and what would save some?"],
    ["cost --by label:team -o csv", "Which team pays, for a spreadsheet"],
    ["cost --since 30d", "Why did the bill rise, and what is worth reserving?"],
    ["cost --all-contexts", "One row for each cluster in the kubeconfig, and a total"],
  ],
  async run(args, context) {
    const { nodepool: poolNames = [], namespace } = args;
    const by = groupingOf(args.by ?? (namespace === undefined ? undefined : "workload"));
    const sinceMs = args.since === undefined ? undefined : parseSince(args.since);
    if (by && sinceMs) {
      throw new UserError(
        "--since goes by NodePool, as the records hold no requests of pods; leave out --by and -n, or graph the metric aks_karpenter_namespace_hourly_price_dollars",
      );
    }

    if (args.allContexts && args.rates !== undefined)
      throw new UserError(
        `--rates is one cluster's share, so it cannot go with --all-contexts; each reads its own ConfigMap`,
      );

    context.progress("Reading the cluster");
    // All pools, since the pods of one may have to spread against those of another.
    const kinds: readonly Kind[] = sinceMs
      ? ["nodes", "removals", "leases"]
      : by
        ? ["nodes", "pods", "namespaces"]
        : SCHEDULING_KINDS;
    const state = await (await context.cluster()).read({ kinds, mayLackKarpenter: true });
    if (!sinceMs) choosePools([...state.pools.values()], poolNames);
    if (state.ownership.isAbsent && !by && !sinceMs) return showAgentPools(context, args, state);
    // With nothing to price, nobody should need a login.
    const hasWork = state.claims.length > 0 || namesFiles(args) || sinceMs || (by && state.nodes.size > 0);
    const region = hasWork ? await loadRegionSizes(context, args, state) : undefined;
    const world = worldIn(context, state, region, args);
    const note = noteOn(world, !by && !sinceMs);
    const unread = unknownKinds(state, [...(sinceMs ? ["nodes" as const] : kinds), "overlays"]);

    async function show<Report extends { warnings: string[] }>(report: Report, print: (report: Report) => unknown) {
      const warnings = [...unread, ...report.warnings];
      if (context.isStructured) await context.document({ ...report, note, warnings: [...context.warned, ...warnings] });
      else {
        await print(report);
        if (region) remark(context, note);
      }
      warnAll(context, warnings);
    }
    if (sinceMs) return show(periodReport(world, sinceMs, poolNames), (report) => printPeriod(context, report, args));
    if (by)
      return show(sharesReport(world, by, namespace, poolNames), (report) => printShares(context, by, report, args));
    return show(costReport(context, world, poolNames), (report) => printCost(context, report, args));
  },
});

function groupingOf(by: string | undefined): Grouping | undefined {
  if (by === undefined || /^(namespace|workload|node|label:\S+)$/.test(by)) return by as Grouping | undefined;
  throw new UserError(`--by "${shorten(by, 40)}" is not namespace, workload, node or label:KEY, such as label:team`);
}

function noteOn({ state, market }: World, hasEstimates: boolean): string {
  const own = [
    market !== "unknown" && market.rates && "your rates",
    state.overlays.length > 0 && "NodeOverlays",
  ].filter(Boolean);
  const prices =
    own.length > 0 ? `prices of VMs in US dollars with ${own.join(" and ")}` : "list prices of VMs in US dollars";
  const estimates = hasEstimates ? " Achievable prices and savings are estimates, and savings do not add up." : "";
  return `These are ${prices}. OS disks come on top, and data disks and traffic are left out.${estimates}`;
}

function sharesReport(world: World, by: Grouping, namespace: string | undefined, poolNames: string[]): SharesReport {
  const { state } = world;
  if (!state.knows("pods") || !state.knows("nodes"))
    throw new UserError("--by needs the pods and Nodes of the whole cluster, and you may not list them; ask an admin");
  if (namespace !== undefined && state.knows("namespaces"))
    requireKnown("namespace", [namespace], [...state.namespaces.keys()]);
  const { items, unpriced, nodes } = sharesOf(world, by, { namespace, poolNames });
  const example =
    unpriced[0] && `${keyOf(unpriced[0])} (${unpriced[0].metadata.labels?.[Label.instanceType] ?? "no size"})`;
  const missing = `there is no price for ${count(unpriced.length, "node")}, such as ${example}`;
  if (nodes > 0 && unpriced.length === nodes)
    throw new UserError(`${missing}; log in to Azure, or pass --skus and --prices`);
  const rounded = (price: number) => roundedSaving(price) ?? 0;
  const rows = items.map((row) => ({
    ...row,
    hourlyPrice: rounded(row.hourlyPrice),
    diskHourlyPrice: rounded(row.diskHourlyPrice),
  }));
  return {
    items: rows,
    hourlyPrice: rounded(sum(rows, (row) => row.hourlyPrice)),
    diskHourlyPrice: rounded(sum(rows, (row) => row.diskHourlyPrice)),
    warnings: example ? [`${missing}, so they and their pods are in no row`] : [],
  };
}

function costReport(context: Context, world: World, poolNames: string[]): CostReport {
  const { state } = world;
  const pools = choosePools([...state.pools.values()], poolNames);
  context.progress("Simulating");
  const achievable = achievablePrices(world, pools);
  const items = pools.map((pool) => {
    context.progress(`Repacking ${pool.metadata.name}`);
    return poolCost(world, pool, achievable);
  });

  const isWhole = poolNames.length === 0;
  const loose = isWhole ? state.claims.filter((it) => !state.poolOf(it) && isBilled(state, it)) : [];
  const outsidePools = billedFor(world, loose);
  const unused = isWhole ? clusterBill(world).unusedHourlyPrice : 0;
  const total = (prices: (number | null)[]) => roundedSaving(sum(prices, (price) => price ?? NaN)) ?? null;
  const parts = [...items, outsidePools];
  return {
    items,
    outsidePools,
    buffers: bufferReports(world),
    unmanagedNodes: billedFor(world, isWhole ? unmanagedNodes(state) : []),
    commitments: isWhole ? commitmentUses(world) : [],
    hourlyPrice: total([...parts.map((each) => each.hourlyPrice), unused]),
    listHourlyPrice: total(parts.map((each) => each.listHourlyPrice)),
    diskHourlyPrice: total(parts.map((each) => each.diskHourlyPrice)),
    unusedHourlyPrice: total([unused]),
    achievableHourlyPrice: total([
      ...items.map((each) => each.achievableHourlyPrice),
      outsidePools.hourlyPrice,
      isWhole ? (achievable?.unusedHourlyPrice ?? unused) : 0,
    ]),
    warnings: [
      ...lostClaims(state),
      ...items.flatMap(({ nodePool, unknownBecause }) =>
        unknownBecause ? `NodePool ${nodePool}: ${unknownBecause}` : [],
      ),
    ],
  };
}

const lostClaims = (state: ClusterState) =>
  state.unclaimedNodes.map((node) => `Node ${keyOf(node)} has lost its NodeClaim, so its VM is billed but not counted`);

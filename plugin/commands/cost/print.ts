import type { BufferReport } from "../../../shared/explain/buffers.ts";
import { summaryOfBuffer } from "../../../shared/explain/buffers.ts";
import type { CommitmentUse } from "../../../shared/explain/cost/commitments.ts";
import type { PoolCost } from "../../../shared/explain/cost/pool-cost.ts";
import type { billedFor, Grouping, Share } from "../../../shared/explain/cost/shares.ts";
import { sum } from "../../../shared/util/collections.ts";
import { count } from "../../../shared/util/words.ts";
import type { Context } from "../../cli/context.ts";
import { printTallTable, remark, say } from "../../output/layout.ts";
import type { Column } from "../../output/terminal.ts";
import { hourly, monthly } from "../../output/text.ts";

type Prices = ReturnType<typeof billedFor>;

export interface CostReport extends Omit<Prices, "nodes"> {
  items: PoolCost[];
  /** Their prices are part of the pools'. */
  buffers: BufferReport[];
  /** Claims that belong to no pool. They count in the totals at their price. */
  outsidePools: Prices;
  /** Nodes without a claim, such as the system pool's. They are in no total. */
  unmanagedNodes: Prices;
  commitments: CommitmentUse[];
  /** The part of `hourlyPrice` that is paid for commitments which no VM uses. */
  unusedHourlyPrice: number | null;
  achievableHourlyPrice: number | null;
  warnings: string[];
}

export interface SharesReport extends Pick<Share, "hourlyPrice" | "diskHourlyPrice"> {
  items: Share[];
  warnings: string[];
}

export interface PrintArgs {
  output: string;
  noHeaders?: boolean;
  allContexts?: boolean;
}

/** With the names and the plain numbers of the JSON. */
export const printCsv = <Item extends object>(
  context: Context,
  items: readonly Item[],
  fields: (keyof Item & string)[],
) =>
  context.table(
    items,
    fields.map((header) => ({ header, value: (item) => (item[header] as string | number | null) ?? undefined })),
  );

const percent = (share: number | null) => (share === null ? "-" : `${share}%`);

const perMonth = (price: number | null) => (price === null ? "<unknown>" : monthly(price));

function priceColumn<Item>(header: string, priceOf: (item: Item) => number | null, format = hourly): Column<Item> {
  const total = (items: readonly Item[]) =>
    items.some((item) => priceOf(item) === null) ? null : sum(items, (item) => priceOf(item) ?? 0);
  return { header, value: (item) => format(priceOf(item)), total: (items) => format(total(items)) };
}

const nodesIn = ({ items, outsidePools }: CostReport) => outsidePools.nodes + sum(items, ({ nodes }) => nodes);

const CLUSTER_COLUMNS: Column<CostReport>[] = [
  { header: "NODES", value: nodesIn, total: (all) => sum(all, nodesIn) },
  priceColumn("HOURLY", (each) => each.hourlyPrice),
  priceColumn("MONTHLY", (each) => each.hourlyPrice, perMonth),
  priceColumn("OS-DISKS", (each) => each.diskHourlyPrice),
  priceColumn("ACHIEVABLE", (each) => each.achievableHourlyPrice),
];

const COMMITMENT_COLUMNS: Column<CommitmentUse>[] = [
  { header: "COMMITMENT", value: ({ name }) => name },
  priceColumn("HOURLY", (each) => each.hourlyPrice),
  { header: "USED", value: ({ usedPercent }) => percent(usedPercent) },
  priceColumn("UNUSED", (each) => each.unusedHourlyPrice),
];

const poolColumns = (isList: boolean): Column<PoolCost>[] => [
  { header: "NODEPOOL", value: ({ nodePool }) => nodePool },
  { header: "NODES", value: ({ nodes }) => nodes },
  { header: "LEAVING", value: ({ leaving }) => leaving, wide: true },
  priceColumn("HOURLY", (each) => each.hourlyPrice),
  { ...priceColumn("MONTHLY", (each: PoolCost) => each.hourlyPrice, perMonth), wide: true },
  { ...priceColumn("LIST-PRICE", (each: PoolCost) => each.listHourlyPrice), wide: isList },
  { ...priceColumn("OS-DISKS", (each: PoolCost) => each.diskHourlyPrice), wide: true },
  { header: "CPU-REQ", value: ({ requestedPercent }) => percent(requestedPercent.cpu) },
  { header: "MEMORY-REQ", value: ({ requestedPercent }) => percent(requestedPercent.memory) },
  { header: "ACHIEVABLE", value: ({ achievableHourlyPrice }) => hourly(achievableHourlyPrice) },
];

export async function printCost(context: Context, report: CostReport, { output, noHeaders, allContexts }: PrintArgs) {
  const { items, outsidePools, commitments } = report;
  const prices = ["hourlyPrice", "listHourlyPrice", "diskHourlyPrice", "achievableHourlyPrice"] as const;
  if (output === "csv") {
    return allContexts
      ? printCsv(context, [{ ...report, nodes: nodesIn(report) }], ["nodes", ...prices, "unusedHourlyPrice"])
      : printCsv(context, items, ["nodePool", "nodes", ...prices]);
  }
  if (allContexts && output !== "wide") return context.table([report], CLUSTER_COLUMNS);
  if (items.length === 0 && outsidePools.nodes === 0) return remark(context, "The cluster has no NodePools.");
  if (items.length > 0)
    context.table(items, poolColumns(items.every((each) => each.hourlyPrice === each.listHourlyPrice)));
  if (noHeaders) return;
  if (commitments.length > 0) {
    context.line();
    context.table(commitments, COMMITMENT_COLUMNS);
  }
  printSuggestions(context, items);
  context.line();
  say(context, conclusion(report));
  for (const buffer of report.buffers) say(context, summaryOfBuffer(buffer));
  for (const { name, nodePool } of allContexts ? [] : commitments.filter((each) => each.nodePool)) {
    context.line();
    say(
      context,
      `This cluster's Karpenter does not know of reservations. With this NodePool, new pods use the rest of ${name} first:`,
    );
    context.line();
    await context.document(nodePool);
  }
}

export function printShares(
  context: Context,
  by: Grouping,
  report: SharesReport,
  { output, noHeaders }: PrintArgs,
): void {
  const { items, hourlyPrice, diskHourlyPrice } = report;
  if (output === "csv") {
    printCsv(context, items, ["name", "pods", "hourlyPrice", "diskHourlyPrice"]);
    return;
  }
  if (items.length > 0) {
    context.table<Share>(items, [
      { header: by.replace("label:", "").toUpperCase(), value: ({ name }) => name },
      { header: "PODS", value: ({ pods }) => pods },
      priceColumn("HOURLY", (each) => each.hourlyPrice),
      priceColumn("MONTHLY", (each) => each.hourlyPrice, perMonth),
      {
        header: "SHARE",
        value: (each) => percent(hourlyPrice ? Math.round((100 * each.hourlyPrice) / hourlyPrice) : null),
      },
      { ...priceColumn("OS-DISKS", (each: Share) => each.diskHourlyPrice), wide: true },
    ]);
  }
  if (noHeaders) return;
  if (items.length > 0) context.line();
  say(context, `In all: ${hourly(hourlyPrice)} an hour, or ${monthly(hourlyPrice)} a month.${disks(diskHourlyPrice)}`);
}

const disks = (price: number | null) => (price ? ` OS disks add ${hourly(price)} an hour.` : "");

function printSuggestions(context: Context, items: PoolCost[]): void {
  const rows = items.flatMap(({ nodePool, suggestions }) => suggestions.map((each) => ({ nodePool, ...each })));
  if (rows.length === 0) return;
  context.line();
  printTallTable(
    context,
    rows.sort((a, b) => b.hourlySaving - a.hourlySaving),
    [
      { header: "NODEPOOL", values: ({ nodePool }) => [nodePool] },
      {
        header: "SAVES",
        values: (row) => [hourly(row.hourlySaving) + (row.isSimulated ? "" : "*")],
        colour: () => "green",
      },
      { header: "CHANGE", values: ({ message }) => [message] },
    ],
  );
  if (rows.some(({ isSimulated }) => !isSimulated))
    say(context, "* Too much to simulate. This is what repacking the pods saves, and consolidation may save less.");
}

function conclusion(report: CostReport): string {
  const { items, outsidePools, unmanagedNodes, hourlyPrice, unusedHourlyPrice, achievableHourlyPrice } = report;
  const nodes = nodesIn(report);
  const leaving = sum(items, (each) => each.leaving);
  const notes = [leaving && `${leaving} being removed`, outsidePools.nodes && `${outsidePools.nodes} in no NodePool`];
  const subject = count(nodes, "node") + (notes.some(Boolean) ? ` (${notes.filter(Boolean).join(", ")})` : "");
  if (hourlyPrice === null) return `The price of ${subject} is not wholly known.`;
  const repacked = achievableHourlyPrice === null ? "" : `; repacked, ${hourly(achievableHourlyPrice)} an hour`;
  const unused = unusedHourlyPrice ? ` Of that, ${hourly(unusedHourlyPrice)} an hour is for unused commitments.` : "";
  const others = unmanagedNodes.hourlyPrice
    ? ` Not counted: ${hourly(unmanagedNodes.hourlyPrice)} an hour for ${count(unmanagedNodes.nodes, "Node")} without a NodeClaim.`
    : "";
  return `${subject}: ${hourly(hourlyPrice)} an hour, or ${monthly(hourlyPrice)} a month${repacked}.${unused}${disks(report.diskHourlyPrice)}${others}`;
}

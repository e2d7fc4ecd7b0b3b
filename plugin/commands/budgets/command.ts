import { malformedBudgets, standings } from "../../../shared/disruption/budgets/allowance.ts";
import { timestamp } from "../../../shared/util/clock.ts";
import { readFleet } from "../../cli/cluster.ts";
import { defineCommand, outputFlags } from "../../cli/command.ts";
import { NODES_SKIPPED } from "../../cli/fleet.ts";
import { nodePoolFlag } from "../../cli/select.ts";
import { warnAll } from "../../output/layout.ts";
import { BUDGET_COLUMNS, printWeek } from "./print.ts";
import { budgetItem, reportBudgets } from "./report.ts";
import { parseTime } from "./time.ts";

export default defineCommand({
  usage: "budgets [pools..]",
  describe: "Show how many nodes drift may take, and when",
  options: (parser) =>
    parser
      .positional("pools", { type: "string", array: true, describe: "Pools to show; all by default" })
      .option("at", {
        type: "string",
        requiresArg: true,
        describe: 'Another time than now: a date, "sun 02:00" or +36h',
      })
      .options({ ...nodePoolFlag, ...outputFlags }),
  examples: [
    ["budgets", "How many nodes may drift take now, and over the week?"],
    ['budgets web --at "sun 02:00"', "And in one pool next Sunday night, UTC?"],
  ],
  async run({ pools = [], nodepool = [], at: time, output, noHeaders }, context) {
    const at = time === undefined ? context.clock.now() : parseTime(time, context.clock.now());
    const fleet = await readFleet(await context.kube(), { poolNames: [...pools, ...nodepool], cached: true });
    const reports = [...standings(fleet, at).values()].map((standing) => reportBudgets(standing, at));

    if (context.isStructured) await context.document({ items: reports.map(budgetItem), at: timestamp(at) });
    else await context.print({ items: reports, columns: BUDGET_COLUMNS, whenEmpty: "The cluster has no NodePools." });
    if (!context.isStructured && !noHeaders)
      for (const report of reports) printWeek(context, report, output === "wide");
    warnAll(context, [
      ...(fleet.sawNodes ? [] : [NODES_SKIPPED]),
      ...reports.flatMap(({ pool }) => malformedBudgets(pool)),
    ]);
  },
});

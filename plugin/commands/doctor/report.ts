import { count } from "../../../shared/util/words.ts";
import type { Context } from "../../cli/context.ts";
import { printTallTable, say, type TallColumn } from "../../output/layout.ts";
import type { Colour } from "../../output/table.ts";
import { wrap } from "../../output/text.ts";
import type { Result } from "./run.ts";
import type { Status } from "./support/check.ts";

const MOST_DETAILS = 8;

const COLOURS: Record<Status, Colour> = {
  ok: "green",
  warning: "yellow",
  failed: "red",
  skipped: "yellow",
  "n/a": "dim",
};

const COLUMNS: TallColumn<Result>[] = [
  { header: "CHECK", values: ({ check }) => [check] },
  { header: "STATUS", values: ({ status }) => [status], colour: ({ status }) => COLOURS[status] },
  { header: "FINDING", values: ({ message }) => [message] },
];

/** A row for each check, and below the table what to do about each that found something. */
export function printReport(context: Context, results: Result[], { allDetails }: { allDetails: boolean }): void {
  printTallTable(context, results, COLUMNS);
  for (const { check, status, details = [], fix, commands = [] } of results) {
    if (!fix && details.length === 0) continue;
    context.line();
    context.line([[COLOURS[status], `${check} (${status})`]]);
    const shown = allDetails || details.length <= MOST_DETAILS + 1 ? details : details.slice(0, MOST_DETAILS);
    for (const detail of shown) context.line(`  ${wrap(`- ${detail}`, context.width - 2, "    ")}`);
    if (shown.length < details.length) context.line(`  - and ${details.length - shown.length} more; -o wide lists all`);
    if (fix) say(context, `Fix: ${fix}`, "  ");
    for (const command of commands) context.line(["    ", ["bold", command]]);
  }
}

/** Such as `1 failed, 2 skipped, 9 ok.` */
export function tally(results: Result[]): string {
  const parts = (["failed", "warning", "skipped", "ok", "n/a"] as const).flatMap((status) => {
    const { length } = results.filter((result) => result.status === status);
    if (length === 0) return [];
    return status === "warning" ? count(length, status) : `${length} ${status === "n/a" ? "not applicable" : status}`;
  });
  return `${parts.join(", ")}.`;
}

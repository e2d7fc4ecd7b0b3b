import { formatTable } from "../../plugin/output/terminal.ts";

/** A bound on a row's ratio or, where it has no baseline, on its figure. */
interface Goal {
  text: string;
  holds(value: number): boolean;
}

export interface Row {
  work: string;
  unit: string;
  figure: number;
  baseline?: number;
  /** Of each round. When they fall on both sides of the goal, the result is within its own noise. */
  ratios?: number[];
  /** A row without one is for information. */
  goal?: Goal;
}

export const atMost = (bound: number): Goal => ({ text: `<= ${bound}`, holds: (value) => value <= bound });
export const atLeast = (bound: number): Goal => ({ text: `>= ${bound}`, holds: (value) => value >= bound });
export const under = (bound: number): Goal => ({ text: `< ${bound}`, holds: (value) => value < bound });
export const within = (share: number): Goal => ({
  text: `1 ± ${share}`,
  holds: (value) => Math.abs(value - 1) <= share,
});
export const NONE: Goal = { text: "0", holds: (value) => value === 0 };

const ratioOf = ({ figure, baseline }: Row) => (baseline === undefined ? undefined : figure / baseline);

function resultOf(row: Row): "met" | "MISSED" | "undecided" | undefined {
  const verdicts = row.goal && (row.ratios ?? [ratioOf(row) ?? row.figure]).map(row.goal.holds);
  if (!verdicts) return undefined;
  return verdicts.every(Boolean) ? "met" : verdicts.some(Boolean) ? "undecided" : "MISSED";
}

export const isMissed = (row: Row): boolean => resultOf(row) === "MISSED";

const amount = (value: number, unit: string) =>
  `${value.toLocaleString("en", { maximumSignificantDigits: 3 })} ${unit}`.trim();

const COLUMNS = {
  WORK: (row) => row.work,
  FIGURE: (row) => amount(row.figure, row.unit),
  BASELINE: (row) => row.baseline && amount(row.baseline, row.unit),
  RATIO: (row) => ratioOf(row)?.toFixed(ratioOf(row) < 2 ? 3 : 1),
  GOAL: (row) => row.goal?.text,
  RESULT: resultOf,
};

export function formatRows(rows: Row[]): string {
  const columns = Object.entries(COLUMNS).map(([header, cell]) => ({ header, value: (row) => cell(row) ?? "-" }));
  return formatTable(rows, columns, { wide: false, headers: true, paint: (_, text) => text }).join("\n");
}

export function meanRatio(work: string, rows: Row[], goal?: Row["goal"]): Row {
  const product = rows.reduce((all, { figure, baseline }) => all * (figure / baseline), 1);
  return { work: `${work}: geometric mean of the ratios`, unit: "", figure: product ** (1 / rows.length), goal };
}

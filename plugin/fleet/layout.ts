import type { Context } from "../context.ts";
import type { Colour } from "../output/table.ts";
import { wrap } from "../output/text.ts";

const GAP = 3;
const MOST_NAMED = 5;
/** The table prints `<none>` for an empty cell. */
const BLANK = " ";

export interface TallColumn<Item> {
  header: string;
  /** One entry for each row of the item. Entries of one index start on the same line. */
  values(item: Item): string[];
  /** Stands beside all the rows of the item, however many lines they take. */
  spans?: boolean;
  colour?(item: Item): Colour | undefined;
}

/** A table whose items may take several lines, with cells broken at spaces until it fits the terminal. */
export function printTallTable<Item>(context: Context, items: readonly Item[], columns: TallColumn<Item>[]): void {
  const cells = items.map((item) => ({ item, values: columns.map((column) => column.values(item)) }));
  const texts = columns.map(({ header }, at) => [
    ...new Set([header, ...cells.flatMap(({ values }) => values[at] ?? [])]),
  ]);
  const widths = fit(texts, context.width - GAP * (columns.length - 1));

  const lines = cells.flatMap(({ item, values }) => {
    const broken = values.map((entries, at) => entries.map((entry) => wrap(entry, widths[at] ?? 0, "  ").split("\n")));
    const heightOf = (row: number) =>
      Math.max(...broken.map((cell, at) => (columns[at]?.spans ? 0 : (cell[row]?.length ?? 0))));
    const stacks = broken.map((cell) =>
      cell.flatMap((entry, row) => [...entry, ...blanks(heightOf(row) - entry.length)]),
    );
    const unpadded = stacks.map((stack, at) => (columns[at]?.spans ? (broken[at]?.flat() ?? []) : stack));
    const height = Math.max(...unpadded.map((stack) => stack.length));
    return Array.from({ length: height }, (_, line) => ({
      item,
      texts: unpadded.map((stack) => stack[line] || BLANK),
    }));
  });
  context.table(
    lines,
    columns.map(({ header, colour }, at) => ({
      header,
      value: (line) => line.texts[at],
      colour: (line) => (line.texts[at] === BLANK ? undefined : colour?.(line.item)),
    })),
  );
}

/** Narrows the widest column that can give, but never breaks a word: names and IDs must survive being copied. */
function fit(columns: string[][], room: number): number[] {
  const longest = (texts: string[]) => texts.reduce((most, text) => Math.max(most, text.length), 0);
  const sizes = columns.map((texts) => ({
    width: longest(texts),
    least: Math.max(longest(texts.flatMap((text) => text.split(" "))) + 2, texts[0]?.length ?? 0),
  }));
  for (let excess = sizes.reduce((sum, { width }) => sum + width, 0) - room; excess > 0; excess--) {
    const [widest] = sizes.filter(({ width, least }) => width > least).sort((a, b) => b.width - a.width);
    if (!widest) break;
    widest.width--;
  }
  return sizes.map(({ width }) => width);
}

const blanks = (lines: number): string[] => Array(Math.max(lines, 0)).fill("");

/** A paragraph of the result. */
export function say(context: Context, text: string, indent = ""): void {
  context.line(indent + wrap(text, context.width - indent.length).replaceAll("\n", `\n${indent}`));
}

/** A paragraph for the person, on stderr. */
export const remark = (context: Context, text: string): void => context.note(wrap(text, context.width));

export function warnAll(context: Context, warnings: Iterable<string>): void {
  const label = "Warning: ";
  for (const warning of warnings) context.warn(wrap(label + warning, context.width, "  ").slice(label.length));
}

/** `a, b, c and 40 more`. */
export function someOf(names: readonly string[], most = MOST_NAMED): string {
  const rest = names.length - most;
  return rest > 1 ? `${names.slice(0, most).join(", ")} and ${rest} more` : names.join(", ");
}

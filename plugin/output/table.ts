import { printable } from "./text.ts";

export type Colour = "red" | "green" | "yellow" | "dim" | "bold";
export type Paint = (colour: Colour | undefined, text: string) => string;

export interface Column<Item> {
  header: string;
  value(item: Item): string | number | boolean | undefined;
  colour?(item: Item): Colour | undefined;
  /** Shown only under `-o wide`. */
  wide?: boolean;
}

const GAP = 3;

/** Aligned columns, as kubectl prints them. */
export function formatTable<Item>(
  items: readonly Item[],
  allColumns: readonly Column<Item>[],
  { wide, headers, paint }: { wide: boolean; headers: boolean; paint: Paint },
): string[] {
  const columns = allColumns.filter((column) => wide || !column.wide);
  const cell = (value: unknown) => printable(String(value ?? "") || "<none>").replace(/[\n\t]/g, " ");
  const rows = items.map((item) =>
    columns.map((column) => ({ text: cell(column.value(item)), colour: column.colour?.(item) })),
  );
  if (headers) rows.unshift(columns.map(({ header }) => ({ text: header, colour: undefined })));

  const widths = columns.map((_, at) => rows.reduce((widest, row) => Math.max(widest, row[at]?.text.length ?? 0), 0));
  return rows.map((row) =>
    row
      .map(({ text, colour }, at) => paint(colour, text) + " ".repeat((widths[at] ?? 0) - text.length + GAP))
      .join("")
      .trimEnd(),
  );
}

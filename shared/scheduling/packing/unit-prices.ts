import { addScaled, at, type Bin, dot } from "./problem.ts";

const TINY = 1e-9;
/** The simplex method needs a handful of steps for so few resources. Stopping early gives a weaker bound, not a wrong one. */
const MOST_STEPS = 100;

/**
 * A price for each resource, such that no bin's room is worth more than the bin costs, and `demand` is worth as much as
 * it can be. That worth is a lower bound on the cost of any bins that hold the demand.
 */
export function unitPrices(bins: readonly Pick<Bin, "cost" | "room">[], demand: readonly number[]): number[] {
  const resources = demand.flatMap((amount, index) =>
    amount > TINY && bins.some(({ room }) => at(room, index) > 0) ? [index] : [],
  );
  const width = resources.length;
  // The unknowns are the worth of the whole demand in each resource, which keeps bytes and cores on one scale.
  // A row says: its variable = last column - the other columns times their variables.
  const rows = bins.map(({ room, cost }, index) => ({
    variable: width + index,
    cells: [...resources.map((resource) => Math.max(at(room, resource), 0) / at(demand, resource)), cost],
  }));
  const objective = [...resources.map(() => -1), 0];
  const columns = resources.map((_, index) => index);

  for (let step = 0; step < MOST_STEPS; step++) {
    const steepest = Math.min(...objective.slice(0, width));
    if (steepest > -TINY) break;
    const column = objective.indexOf(steepest);
    const slack = ({ cells }: (typeof rows)[number]) =>
      at(cells, column) > TINY ? at(cells, width) / at(cells, column) : Infinity;
    const tightest = rows.reduce((a, b) => (slack(b) < slack(a) ? b : a));
    if (slack(tightest) === Infinity) break;

    const pivot = at(tightest.cells, column);
    tightest.cells = tightest.cells.map((cell, index) => (index === column ? 1 : cell) / pivot);
    for (const cells of [objective, ...rows.map((row) => row.cells)]) {
      if (cells === tightest.cells) continue;
      const factor = at(cells, column);
      cells[column] = 0;
      addScaled(cells, tightest.cells, -factor);
    }
    [columns[column], tightest.variable] = [tightest.variable, at(columns, column)];
  }

  const prices = demand.map(() => 0);
  for (const { variable, cells } of rows) {
    const resource = resources[variable];
    if (resource !== undefined) prices[resource] = Math.max(at(cells, width), 0) / at(demand, resource);
  }
  return prices;
}

export const lowerBound = (bins: readonly Pick<Bin, "cost" | "room">[], demand: readonly number[]): number =>
  dot(unitPrices(bins, demand), demand);

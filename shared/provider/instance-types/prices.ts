import * as z from "zod/mini";
import type { CapacityType } from "./offerings.ts";

/** US dollars an hour for Linux, by size name in lower case. */
export type Prices = Record<CapacityType, ReadonlyMap<string, number>>;

const priceRow = z.object({
  armSkuName: z.string(),
  // Azure lists sizes that it does not sell yet at 0.
  retailPrice: z.number().check(z.positive()),
  productName: z.string(),
  meterName: z.string(),
  skuName: z.string(),
  type: z.optional(z.literal("Consumption")),
  effectiveStartDate: z.nullish(z.string()),
});
type PriceRow = z.infer<typeof priceRow>;

const isLinuxVm = ({ productName, meterName }: PriceRow) =>
  !/\bWin(dows)?\b|Cloud ?Services/.test(productName) && !meterName.endsWith(" Low Priority");

const startOf = (row: PriceRow) => Date.parse(row.effectiveStartDate ?? "") || 0;

/** The price in force for each size. A capacity type with no rows keeps its `previous` prices. */
export function pricesOf(items: unknown[], now: number, previous?: Prices): Prices {
  const oldestFirst = items
    .flatMap((item) => priceRow.safeParse(item).data ?? [])
    .filter((row) => isLinuxVm(row) && startOf(row) <= now)
    .sort((a, b) => startOf(a) - startOf(b));
  const latest = (capacityType: CapacityType) => {
    const rows = oldestFirst.filter(({ skuName }) => skuName.endsWith(" Spot") === (capacityType === "spot"));
    if (rows.length === 0 && previous) return previous[capacityType];
    return new Map(rows.map(({ armSkuName, retailPrice }) => [armSkuName.toLowerCase(), retailPrice]));
  };
  return { "on-demand": latest("on-demand"), spot: latest("spot") };
}

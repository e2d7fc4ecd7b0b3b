import * as z from "zod";
import { ArmError } from "./arm-error.ts";
import type { Call, Reply, Route, World } from "./route.ts";
import { parseRecording } from "./sizes.ts";

const price = z.looseObject({ armRegionName: z.string(), armSkuName: z.string() });
type Price = z.infer<typeof price>;

/** Azure's pages hold 1,000. Ours are shorter, so that the built-in prices need a second. */
const PAGE_SIZE = 150;
const FILTERS = ["priceType", "currencyCode", "serviceFamily", "serviceName", "armRegionName", "armSkuName"];

export const readPrices = (recording: unknown): Price[] =>
  parseRecording("Retail Prices", z.object({ Items: z.array(price) }), recording).Items;

export const PRICES_PATH = "/api/retail/prices";

export function pricesRoute(world: World, prices: Price[]): Route {
  return {
    operation: "list-prices",
    method: "get",
    path: PRICES_PATH,
    access: "open",
    handle: (call) => list(world, prices, call),
  };
}

function list(world: World, prices: Price[], call: Call): Reply {
  // The real service would ignore it, but an ARM token must never be shown to another host.
  if (call.header("authorization")) throw new ArmError(400, "BadRequest", "The Retail Prices API takes no token.");
  const conditions = call.query.$filter?.split(" and ").map(parseCondition) ?? [];
  const found = prices.filter((row) => conditions.every(([field, value]) => row[field] === value));
  const skip = Number(call.query.$skip ?? 0);
  if (!Number.isInteger(skip) || skip < 0) throw new ArmError(400, "BadRequest", "Invalid $skip supplied.");
  const end = skip + Math.min(PAGE_SIZE, world.limits.pageSize ?? PAGE_SIZE);
  const Items = found.slice(skip, end);
  const next = `${world.url}${PRICES_PATH}?${new URLSearchParams({ ...call.query, $skip: `${end}` })}`;
  const customer = { BillingCurrency: "USD", CustomerEntityId: "Default", CustomerEntityType: "Retail" };
  return { body: { ...customer, Items, NextPageLink: end < found.length ? next : null, Count: Items.length } };
}

function parseCondition(condition: string): [field: string, value: string] {
  const [, field = "", value = ""] = /^(\w+) eq '([^']*)'$/.exec(condition.trim()) ?? [];
  if (!FILTERS.includes(field)) throw new ArmError(400, "BadRequest", "Invalid OData parameters supplied.");
  return [field === "priceType" ? "type" : field, value];
}

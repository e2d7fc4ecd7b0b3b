import { LRUCache } from "lru-cache";
import { SECOND } from "../../shared/util/clock.ts";
import { throttled } from "./named-errors.ts";
import type { Call, Route, World } from "./route.ts";
import type { Operation } from "./vocabulary.ts";

interface Limit {
  by: "arm" | "compute" | "network";
  key: string;
  size: number;
  perMinute: number;
}

type Rate = [size: number, perMinute: number];
type Policy = { name: string; each?: Rate; all: Rate };

const write = (name: string): Policy => ({ name, each: [12, 4], all: [1500, 500] });
const GET_VM: Policy = { name: "LowCostGet", each: [36, 12], all: [24_000, 8000] };

/** Compute's limits, for each resource and for the whole subscription. */
const COMPUTE: Partial<Record<Operation, Policy>> = {
  "create-vm": write("PutVM"),
  "update-vm": write("UpdateVM"),
  "create-extension": write("UpdateVM"),
  "update-extension": write("UpdateVM"),
  "delete-vm": write("DeleteVM"),
  "get-vm": GET_VM,
  "get-extension": GET_VM,
  "poll-operation": { name: "GetOperation", each: [45, 15], all: [15_000, 5000] },
  "list-vms": { name: "HighCostGet", all: [900, 300] },
};

const ALL_PRINCIPALS = 15;

/** The token buckets of ARM, Compute and Network. A refused request takes nothing from any of them. */
export class Throttle {
  readonly #buckets = new LRUCache<string, { tokens: number; at: number }>({ max: 100_000 });

  constructor(private readonly world: World) {}

  refill(): void {
    this.#buckets.clear();
  }

  /** Throws a 429, or answers with the headers that say how much is left. */
  admit(route: Route, call: Call, principal: string): Record<string, string> {
    if (!this.world.limits.throttling) return {};
    const kind = route.method === "get" ? "reads" : route.method === "delete" ? "deletes" : "writes";
    const [size, perMinute] = kind === "reads" ? [250, 1500] : [200, 600];
    const limits: Limit[] = [
      { by: "arm", key: `${kind} ${principal}`, size, perMinute },
      { by: "arm", key: kind, size: size * ALL_PRINCIPALS, perMinute: perMinute * ALL_PRINCIPALS },
      ...providerLimits(route, call),
    ];
    const [own, global, ...provider] = this.#take(limits);
    const headers = {
      [`x-ms-ratelimit-remaining-subscription-${kind}`]: `${own?.left}`,
      [`x-ms-ratelimit-remaining-subscription-global-${kind}`]: `${global?.left}`,
    };
    const policies = provider
      .filter(({ by }) => by === "compute")
      .map(({ key, left }) => `Microsoft.Compute/${key.split(" ")[0]};${left}`);
    return policies.length > 0 ? { ...headers, "x-ms-ratelimit-remaining-resource": policies.join(",") } : headers;
  }

  #take(limits: Limit[]): (Limit & { left: number })[] {
    const now = this.world.clock.now();
    const levels = limits.map((limit) => {
      const { tokens, at } = this.#buckets.get(limit.key) ?? { tokens: limit.size, at: now };
      return { limit, tokens: Math.min(limit.size, tokens + (((now - at) / SECOND) * limit.perMinute) / 60) };
    });
    const empty = levels.findLast(({ tokens }) => tokens < 1);
    if (empty) throw throttled(empty.limit.by, Math.ceil(((1 - empty.tokens) * 60) / empty.limit.perMinute));
    for (const { limit, tokens } of levels) this.#buckets.set(limit.key, { tokens: tokens - 1, at: now });
    return levels.map(({ limit, tokens }) => ({ ...limit, left: Math.floor(tokens - 1) }));
  }
}

function providerLimits(route: Route, call: Call): Limit[] {
  if (/\/providers\/Microsoft\.Network\//i.test(call.path)) {
    const [key, size] = route.method === "get" ? ["network reads", 10_000] : ["network writes", 1000];
    return [{ by: "network", key, size, perMinute: size / 5 }];
  }
  const policy = COMPUTE[route.operation];
  if (!policy) return [];
  const limit = (key: string, [size, perMinute]: Rate): Limit => ({ by: "compute", key, size, perMinute });
  const each = policy.each && limit(`${policy.name}Resource ${call.param("name").toLowerCase()}`, policy.each);
  return [limit(`${policy.name}Subscription`, policy.all), ...(each ? [each] : [])];
}

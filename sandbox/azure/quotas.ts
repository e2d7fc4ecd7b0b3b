import { UserError } from "../../shared/util/errors.ts";
import { quotaExceeded } from "./named-errors.ts";
import { IN_SUBSCRIPTION, page, type Route, type World } from "./route.ts";
import type { Size } from "./sizes.ts";
import { CaseInsensitiveMap } from "./subscription.ts";

/** Room for 5,000 nodes of any common size. */
const DEFAULT_LIMIT = 400_000;

interface Quota {
  name: string;
  /** What error messages call it. */
  title: string;
  limit: number;
  used: number;
}

/** vCPU quotas. A spot VM counts against one of its own, any other against its family's and the region's. */
export class Quotas {
  readonly #byName = new CaseInsensitiveMap<Quota>();

  constructor(
    private readonly world: World,
    sizes: Iterable<Size>,
  ) {
    const add = (name: string, title: string) => this.#byName.set(name, { name, title, limit: DEFAULT_LIMIT, used: 0 });
    add("cores", "Total Regional Cores");
    add("lowPriorityCores", "LowPriorityCores");
    for (const { family } of sizes) add(family, `${family} Cores`);
  }

  setLimit(name: string, limit: number): void {
    const quota = this.#byName.get(name);
    if (!quota) throw new UserError(`there is no quota "${name}"; use cores, lowPriorityCores or a size's family`);
    quota.limit = limit;
  }

  /** Throws if the VM does not fit. Answers with the function that gives its vCPUs back. */
  take({ family, vCPUs }: Size, spot: boolean): () => void {
    const quotas = (spot ? ["lowPriorityCores"] : [family, "cores"]).flatMap((name) => this.#byName.get(name) ?? []);
    const full = quotas.find(({ used, limit }) => used + vCPUs > limit);
    if (full) throw quotaExceeded(full.title, this.world.region, full.limit, full.used, vCPUs);
    const count = (change: number) => {
      for (const quota of quotas) quota.used += change;
    };
    count(vCPUs);
    return () => count(-vCPUs);
  }

  routes(): Route[] {
    const view = ({ name, title, limit, used }: Quota) => ({
      unit: "Count",
      currentValue: used,
      limit,
      name: { value: name, localizedValue: title },
    });
    return [
      {
        operation: "list-usages",
        method: "get",
        path: `${IN_SUBSCRIPTION}/Microsoft.Compute/locations/:region/usages`,
        handle: (call) => page(this.world, call, this.#byName.values(), { size: 200, view }),
      },
    ];
  }
}

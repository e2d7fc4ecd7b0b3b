import { LRUCache } from "lru-cache";
import type { Clock } from "../util/clock.ts";
import { TokenBucket } from "../util/token-bucket.ts";

/** Resource Manager limits each of these by itself. */
type CallKind = "reads" | "writes" | "deletes";

export const kindOf = (method: string): CallKind =>
  method === "GET" ? "reads" : method === "DELETE" ? "deletes" : "writes";

type Limit = readonly [size: number, perMinute: number];

// Azure's published limits, without those that another one here keeps out of reach.
const RESOURCE_MANAGER: Record<CallKind, Limit> = { reads: [250, 1500], writes: [200, 600], deletes: [200, 600] };
const NETWORK_WRITES: Limit = [1000, 200];
const VM_LISTS: Limit = [900, 300];
const VM_WRITES: Limit = [1500, 500];
const WRITES_OF_ONE_VM: Limit = [12, 4];
const READS_OF_ONE_VM: Limit = [36, 12];
const POLLS_OF_ONE_OPERATION: Limit = [45, 15];

/** Requests that leave evenly may arrive in a clump, so this many seconds' worth of each bucket stays unspent. */
const SLACK_SECONDS = 2;
const slackOf = ([, perMinute]: Limit) => (SLACK_SECONDS * perMinute) / 60;

/** The limits of Compute or Network that a call counts against, by the name of their bucket. */
function providerLimits(method: string, path: string): Record<string, Limit> {
  if (path.includes("/providers/microsoft.network/")) return method === "GET" ? {} : { network: NETWORK_WRITES };
  if (path.endsWith("/virtualmachines")) return { lists: VM_LISTS };
  if (/\/microsoft\.compute\/locations\/[^/]+\/operations\//.test(path)) return { [path]: POLLS_OF_ONE_OPERATION };
  const [, vm, part] = /\/virtualmachines\/([^/]+)(\/.+)?$/.exec(path) ?? [];
  if (!vm) return {};
  if (method === "GET") return { [`get ${vm}`]: READS_OF_ONE_VM };
  const action = method === "DELETE" ? "delete" : method === "PUT" && !part ? "create" : "update";
  return { [`${action} ${vm}`]: WRITES_OF_ONE_VM, [action]: VM_WRITES };
}

/** Keeps a whole process within Azure's request limits. */
export class Pacer {
  // By the time that a bucket drops out, it has long been full again.
  readonly #buckets = new LRUCache<string, TokenBucket>({ max: 10_000 });
  readonly #pausedUntil: Record<CallKind, number> = { reads: 0, writes: 0, deletes: 0 };

  constructor(private readonly clock: Clock) {}

  /** Resolves when the call may be sent. */
  async turn(method: string, url: string, signal?: AbortSignal): Promise<void> {
    const kind = kindOf(method);
    const pauseLeftMs = () => this.#pausedUntil[kind] - this.clock.now();
    // Resource Manager's token comes last: one that was held while waiting for the others would be spent late.
    const limits = { ...providerLimits(method, new URL(url).pathname.toLowerCase()), [kind]: RESOURCE_MANAGER[kind] };
    // Whoever a pause overtakes queues again afterwards, or its end would release them all at once.
    do {
      while (pauseLeftMs() > 0) await this.clock.sleep(pauseLeftMs(), signal);
      for (const [name, limit] of Object.entries(limits)) await this.#bucket(name, limit).take(signal);
    } while (pauseLeftMs() > 0);
  }

  pause(kind: CallKind, ms: number): void {
    this.#pausedUntil[kind] = Math.max(this.#pausedUntil[kind], this.clock.now() + ms);
  }

  /** Follows Azure's own count, which is lower than ours when an earlier process has spent from the same bucket. */
  heard(kind: CallKind, remaining: number): void {
    this.#bucket(kind, RESOURCE_MANAGER[kind]).atMost(Math.max(remaining - slackOf(RESOURCE_MANAGER[kind]), 0));
  }

  #bucket(name: string, limit: Limit): TokenBucket {
    const [size, perMinute] = limit;
    const bucket = this.#buckets.get(name) ?? new TokenBucket(perMinute / 60, size - slackOf(limit), this.clock);
    this.#buckets.set(name, bucket);
    return bucket;
  }
}

import type { Clock } from "../clock.ts";
import { TokenBucket } from "../token-bucket.ts";

/** Resource Manager limits each of these by itself. */
export type CallKind = "reads" | "writes" | "deletes";

export const kindOf = (method: string): CallKind =>
  method === "GET" ? "reads" : method === "DELETE" ? "deletes" : "writes";

interface Call {
  method: string;
  /** In lower case. */
  path: string;
}

interface Limit {
  size: number;
  perSecond: number;
  covers(call: Call): boolean;
}

const ofKind = (kind: CallKind) => (call: Call) => kindOf(call.method) === kind;
const isVm = ({ path }: Call) => /\/virtualmachines\/[^/]+$/.test(path);
const createsVm = (call: Call) => call.method === "PUT" && isVm(call);
const inProvider = (name: string, { path }: Call) => path.includes(`/providers/microsoft.${name}/`);
const compute = { size: 1500, perSecond: 500 / 60 };

// Azure's published limits, without those that another one here keeps out of reach. A provider's come first: a token
// of Resource Manager's that was held while waiting for them would be spent late, in a clump.
const LIMITS: Limit[] = [
  { ...compute, covers: createsVm },
  { ...compute, covers: (call) => inProvider("compute", call) && ofKind("writes")(call) && !createsVm(call) },
  { ...compute, covers: (call) => call.method === "DELETE" && isVm(call) },
  { size: 900, perSecond: 5, covers: ({ path }) => path.endsWith("/virtualmachines") },
  { size: 1000, perSecond: 1000 / 300, covers: (call) => inProvider("network", call) && call.method !== "GET" },
  { size: 250, perSecond: 25, covers: ofKind("reads") },
  { size: 200, perSecond: 10, covers: ofKind("writes") },
  { size: 200, perSecond: 10, covers: ofKind("deletes") },
];

/** Requests that leave evenly may arrive in a clump, so this many seconds' worth of each bucket stays unspent. */
const SLACK_SECONDS = 2;

/** Keeps a whole process within Azure's request limits. */
export class Pacer {
  readonly #buckets: { covers: Limit["covers"]; bucket: TokenBucket }[];
  readonly #pausedUntil: Record<CallKind, number> = { reads: 0, writes: 0, deletes: 0 };

  constructor(private readonly clock: Clock) {
    this.#buckets = LIMITS.map(({ size, perSecond, covers }) => ({
      covers,
      bucket: new TokenBucket(perSecond, size - SLACK_SECONDS * perSecond, clock),
    }));
  }

  /** Resolves when the call may be sent. */
  async turn(method: string, url: string, signal?: AbortSignal): Promise<void> {
    const call = { method, path: new URL(url).pathname.toLowerCase() };
    const pauseLeftMs = () => this.#pausedUntil[kindOf(method)] - this.clock.now();
    // Whoever a pause overtakes queues again afterwards, or its end would release them all at once.
    do {
      while (pauseLeftMs() > 0) await this.clock.sleep(pauseLeftMs(), signal);
      for (const { covers, bucket } of this.#buckets) if (covers(call)) await bucket.take(signal);
    } while (pauseLeftMs() > 0);
  }

  pause(kind: CallKind, ms: number): void {
    this.#pausedUntil[kind] = Math.max(this.#pausedUntil[kind], this.clock.now() + ms);
  }
}

// What the disruption of a move is held to cost, in dollars an hour that it must save.

import type { NodePool } from "../../api/objects.ts";
import { createdAt } from "../../api/objects.ts";
import { workloadOf } from "../../api/pods.ts";
import { DAY } from "../../util/clock.ts";
import { memoized, sum } from "../../util/collections.ts";
import { type Evictions, podWeight } from "./cost.ts";
import { hasJustSettled } from "./recent-moves.ts";
import type { Candidate, ConsolidationRequest, Thresholds } from "./types.ts";
import { workloadsDown } from "./workloads.ts";

/** An eviction costs this many times as much for a steady workload that has just been moved: it is to come to rest. */
const MOVED_AGAIN = 50;
/** Downtime costs more when it hits many workloads at once: with this many, each costs twice as much as one alone. */
const OUTAGE = 15;
/**
 * In a busy pool a young node often empties by itself, or is soon needed again. An eviction from it costs `most` times as
 * much, and that falls with its age until `untilMs`. In simulated traces, 10 less saves 1% and evicts 15% more pods.
 */
const BUSY = { most: 66, untilMs: DAY };
/** A busy pool soon outgrows or empties a replacement, and its pods are evicted again. In simulated traces, this saves 4 to 9% of all evictions. */
const BUSY_REPLACEMENT = 2;

export class DisruptionCosts {
  constructor(
    private readonly request: ConsolidationRequest & { thresholds: Thresholds },
    /** By workload. */
    private readonly replicas: ReadonlyMap<string, number>,
    private readonly isBusy: (pool: NodePool) => boolean,
  ) {}

  ofEvicting(nodes: readonly Candidate[]): Evictions {
    const { state, thresholds, now } = this.request;
    const pods = nodes.flatMap((node) => node.pods);
    const down = workloadsDown(state, pods, this.replicas, now);
    const downtime = down.length * (1 + (down.length - 1) / (OUTAGE - 1)) * thresholds.downtimeCost;
    return { nodes, workloadsDown: down, cost: sum(nodes, this.#weightOf) * thresholds.evictionCost + downtime };
  }

  /** For a move that also buys nodes. */
  withPurchase(evictions: Evictions): Evictions {
    const isBusy = evictions.nodes.some(({ pool }) => this.isBusy(pool));
    return isBusy ? { ...evictions, cost: BUSY_REPLACEMENT * evictions.cost } : evictions;
  }

  readonly #weightOf = memoized((node: Candidate): number => {
    const ageMs = this.request.now - createdAt(node.claim);
    const whileBusy = this.isBusy(node.pool) ? Math.min(BUSY.untilMs / ageMs, BUSY.most) : 1;
    return sum(node.pods, (pod) => {
      const workload = workloadOf(pod) ?? "";
      const isAgain = hasJustSettled(node.pool, workload, this.replicas.get(workload), this.request.now);
      return podWeight(pod) * Math.max(isAgain ? MOVED_AGAIN : 1, whileBusy);
    });
  });
}

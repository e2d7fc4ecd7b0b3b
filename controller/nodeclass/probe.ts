import { LRUCache } from "lru-cache";
import { isCurrentlyTrue } from "../../shared/api/conditions.ts";
import type { NodeClass } from "../../shared/api/nodeclass.ts";
import type { Arm } from "../../shared/azure/arm.ts";
import { isRefusal } from "../../shared/azure/errors.ts";
import { type Clock, MINUTE } from "../../shared/util/clock.ts";

/** Whether a resource could be read, and how long that answer still holds. */
interface Probe {
  error?: unknown;
  validForMs: number;
}

/**
 * Whether the class keeps its condition `type` despite `error`. One throttled or failed read says nothing of the resource,
 * and a class that is not Ready stops every launch of its pools.
 */
export const keepsCondition = (nodeClass: NodeClass, type: string, error: unknown): boolean =>
  !isRefusal(error) && isCurrentlyTrue(nodeClass, type);

export type Prober = (id: string, signal: AbortSignal) => Promise<Probe>;

/** Reads each resource once in `lifetimeMs`, however many classes name it; one that failed, within a minute. */
export function prober(arm: Arm, apiVersion: string, lifetimeMs: number, clock: Clock): Prober {
  const cache = new LRUCache<string, { error?: unknown }, AbortSignal>({
    max: 1000,
    ttl: lifetimeMs,
    ttlResolution: 0,
    perf: clock,
    fetchMethod: async (id, _stale, { context: signal, options }) => {
      try {
        await arm.get(id, apiVersion, signal);
        return {};
      } catch (error) {
        signal.throwIfAborted();
        options.ttl = Math.min(lifetimeMs, MINUTE);
        return { error };
      }
    },
  });
  return async (id, signal) => {
    const { error } = await cache.forceFetch(id, { context: signal });
    return { error, validForMs: Math.max(cache.getRemainingTTL(id), 0) + 1 };
  };
}

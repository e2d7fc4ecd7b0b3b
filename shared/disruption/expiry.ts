import { parseDurationMs } from "../api/duration.ts";
import type { NodeClaim } from "../api/nodeclaim.ts";
import { createdAt, isDeleting } from "../api/objects.ts";
import { MINUTE } from "../util/clock.ts";

/** The share of its life that a node has left when its replacement begins: three days of the default thirty. */
const LEAD = 0.1;
/** What one replacement, with its drain, is expected to take. */
const TURN_MS = 15 * MINUTE;

export const lifetimeOf = ({ expireAfter = "Never" }: { expireAfter?: string }): number =>
  parseDurationMs(expireAfter) ?? Infinity;

/** When the claim is deleted, whatever the budgets say. By its own spec: the pool's may have changed since. */
export const expiresAt = (claim: NodeClaim): number => createdAt(claim) + lifetimeOf(claim.spec);

/**
 * When to begin replacing each claim that expires, if `atOnce` of them may go at a time. Nodes that were born together
 * queue up backwards from their deadline, so that the last is done in time. None goes in the first half of its life.
 */
export function expiryStarts(claims: readonly NodeClaim[], atOnce: number): Map<NodeClaim, number> {
  const expiring = claims
    .filter((claim) => !isDeleting(claim))
    .map((claim) => ({ claim, deadline: expiresAt(claim) }))
    .filter(({ deadline }) => Number.isFinite(deadline))
    .sort((a, b) => b.deadline - a.deadline);
  const starts: number[] = [];
  return new Map(
    expiring.map(({ claim, deadline }, at) => {
      const lifetime = deadline - createdAt(claim);
      const next = starts[at - Math.max(atOnce, 1)] ?? Infinity;
      starts.push(Math.min(deadline - lifetime * LEAD, next) - TURN_MS);
      return [claim, Math.max(starts[at] ?? deadline, deadline - lifetime / 2)];
    }),
  );
}

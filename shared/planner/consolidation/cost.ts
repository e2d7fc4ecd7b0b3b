// Whether a move pays for its disruption.

import type { Pod } from "../../api/objects.ts";
import type { Blocker } from "../../model/blocker.ts";
import { isSpot } from "../../model/cluster-state.ts";
import { sum } from "../../util/collections.ts";
import { count, dollars, someOf } from "../../util/words.ts";
import type { Candidate, Thresholds } from "./types.ts";

const DELETION_COST = "controller.kubernetes.io/pod-deletion-cost";
/** Upstream's: a `Balanced` move must save at least half as large a share of the pool as it disrupts. */
const LEAST_BALANCED_SCORE = 0.5;

/** Azure's prices have six decimals. */
export const roundedSaving = (saving: number) => (Number.isNaN(saving) ? undefined : Number(saving.toFixed(6)));

/** Upstream's weight of a pod: 1, more with a high priority or deletion cost, and less with a low one. */
export function podWeight({ metadata, spec }: Pod): number {
  const deletionCost = Number(metadata.annotations?.[DELETION_COST]) || 0;
  return Math.min(Math.max(1 + deletionCost / 2 ** 27 + (spec?.priority ?? 0) / 2 ** 25, 0), 10);
}

export const nodeWeight = (pods: readonly Pod[]): number => 1 + sum(pods, podWeight);

export const isOnSpot = ({ claim }: Candidate): boolean => isSpot(claim);

export interface Evictions {
  nodes: readonly Candidate[];
  /** What evicting their pods is held to cost, downtime included. */
  cost: number;
  workloadsDown: readonly string[];
}

/** What a `Balanced` pool measures a move against. */
export interface PoolTotals {
  price: number;
  weight: number;
}

/** The least saving that makes a move worth it, and the rule that asks for most. */
export interface RequiredSaving {
  saving: number;
  reason: "Price" | "Balanced";
  /** Completes "less than the $0.100 an hour that". */
  rule: string;
}

export function requiredSavingOf(
  { nodes, cost, workloadsDown }: Evictions,
  { minSaving, minSavingPercent }: Thresholds,
  balanced: PoolTotals | undefined,
): RequiredSaving {
  const evicting = `evicting ${count(
    sum(nodes, ({ pods }) => pods.length),
    "pod",
  )}`;
  const down = workloadsDown.length > 0 ? `, which leaves ${someOf(workloadsDown, 3)} with none running,` : "";
  const requirements: RequiredSaving[] = [
    { saving: minSaving, reason: "Price", rule: "any move must save" },
    {
      saving: (sum(nodes, ({ price }) => price) * minSavingPercent) / 100,
      reason: "Price",
      rule: `is ${minSavingPercent}% of the present price`,
    },
    { saving: cost, reason: "Price", rule: `${evicting}${down} must save` },
  ];
  if (balanced) {
    const share = sum(nodes, ({ pods }) => nodeWeight(pods)) / balanced.weight;
    const rule = `the Balanced policy asks for disrupting ${Math.round(share * 100)}% of the NodePool`;
    requirements.push({ saving: LEAST_BALANCED_SCORE * share * balanced.price, reason: "Balanced", rule });
  }
  return requirements.reduce((a, b) => (b.saving > a.saving ? b : a));
}

/** Sums of prices are not exact. */
const EPSILON = 1e-9;

export function whyNotWorthIt(saving: number, required: RequiredSaving): Blocker | undefined {
  if (saving <= EPSILON) return { reason: "Price", message: "Can't replace with a cheaper node" };
  if (saving >= required.saving - EPSILON) return undefined;
  const message = `would save ${dollars(saving)}, less than the ${dollars(required.saving)} that ${required.rule}`;
  return { reason: required.reason, message };
}

/** For nodes of a busy pool that would not pay for their evictions even if nothing had to be bought. */
export function whyNeverWorthIt(price: number, { nodes, cost }: Evictions): Blocker | undefined {
  if (price >= cost) return undefined;
  const pods = count(
    sum(nodes, ({ pods }) => pods.length),
    "pod",
  );
  const message = `would save at most ${dollars(price)}, less than the ${dollars(cost)} that evicting ${pods} must save while its NodePool is busy`;
  return { reason: "Price", message };
}

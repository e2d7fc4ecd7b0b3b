// A disruption lives on its claims, old and new, so that any replica of the controller can take it up.

import * as z from "zod/mini";
import { findCondition } from "../api/conditions.ts";
import { Annotation, ours } from "../api/names.ts";
import type { NodeClaim, NodePool } from "../api/objects.ts";
import { type Draft, isDeleting, jsonAnnotation } from "../api/objects.ts";
import type { ClusterState } from "../model/cluster-state.ts";
import { memoized } from "../util/collections.ts";
import { DISRUPTION_CAUSES, type DisruptionCause } from "./removal.ts";

export const DISRUPTION_ANNOTATION = ours("disruption");

/** A disruption that is yet to begin. */
export interface Move {
  cause: DisruptionCause;
  /** Those that go. */
  claims: NodeClaim[];
  replacements: Draft<NodeClaim>[];
  /** Why, for the event. */
  message: string;
  hourlySaving?: number;
}

const recordSchema = z.object({
  cause: z.enum(DISRUPTION_CAUSES),
  claims: z.array(z.string()),
  replacements: z.array(z.string()),
  message: z.string(),
  hourlySaving: z.optional(z.number()),
});

/** A move by the names of its claims, as each of them holds it. */
export type DisruptionRecord = z.infer<typeof recordSchema>;

export interface Disruption {
  record: DisruptionRecord;
  /** Those of the record's that are not being deleted. There is at least one old claim. */
  claims: NodeClaim[];
  replacements: NodeClaim[];
  /** Begun by another Karpenter, which does not say what replaces the claim. */
  isForeign: boolean;
}

/** The message of a roll, which `history` shows as its evidence. The fields that changed are listed beside it. */
export const DRIFTED_MESSAGE = "it no longer matches its NodePool and AKSNodeClass";

/** The disruptions that are under way, each once. No claim is in two of them. */
export const disruptionsOf = memoized((state: ClusterState): Disruption[] => {
  const live = state.claims.filter((claim) => !isDeleting(claim));
  const taken = new Set<NodeClaim>();
  const free = (names: string[]) =>
    names.flatMap((name) => state.claim(name) ?? []).filter((claim) => !isDeleting(claim) && !taken.has(claim));

  const disruptions: Disruption[] = [];
  const add = (holder: NodeClaim, record: DisruptionRecord | undefined, isForeign = false) => {
    if (!record || taken.has(holder)) return;
    const [claims, replacements] = [free(record.claims), free(record.replacements)];
    // A record that was copied from another claim, or that replaces a claim with itself, is ignored.
    const members = new Set([...claims, ...replacements]);
    if (claims.length === 0 || !members.has(holder) || members.size < claims.length + replacements.length) return;
    for (const claim of members) taken.add(claim);
    disruptions.push({ record, claims, replacements, isForeign });
  };
  // Another Karpenter does not finish what we began.
  if (!state.ownership.other) for (const claim of live) add(claim, recordOn(claim));
  for (const claim of live) add(claim, foreignRecord(claim), true);
  return disruptions;
});

const indexOf = memoized(
  (state: ClusterState) =>
    new Map(disruptionsOf(state).flatMap((each) => [...each.claims, ...each.replacements].map((it) => [it, each]))),
);

/** The disruption that removes the claim, or for which it was launched. */
export const disruptionOf = (state: ClusterState, claim: NodeClaim): Disruption | undefined =>
  indexOf(state).get(claim);

/** One of its old claims is being deleted, or is gone. */
export const hasBegun = ({ record, claims }: Disruption): boolean => claims.length < record.claims.length;

/** Launched for a disruption whose old claims have yet to go. Until then it is no replica, and widens no budget. */
export const isPendingReplacement = (state: ClusterState, claim: NodeClaim): boolean =>
  disruptionOf(state, claim)?.replacements.includes(claim) ?? false;

export const recordOn = memoized((claim: NodeClaim) => jsonAnnotation(claim, DISRUPTION_ANNOTATION, recordSchema));

function foreignRecord(claim: NodeClaim): DisruptionRecord | undefined {
  const condition = findCondition(claim, "DisruptionReason");
  if (condition?.status !== "True") return undefined;
  const cause = DISRUPTION_CAUSES.find((each) => each === condition.reason) ?? "Drifted";
  return { cause, claims: [claim.metadata.name], replacements: [], message: "Karpenter has chosen it" };
}

/** A consolidation is worth making only while nothing changes, so a new blocker calls it off. A roll waits instead. */
export const isConsolidation = (cause: DisruptionCause): boolean =>
  cause === "Empty" || cause === "Underutilized" || cause === "DaemonSetRoom";

/** Upstream's label for its metrics. */
export function consolidationTypeOf({ cause, claims }: Pick<Move, "cause" | "claims">): string {
  if (cause === "Underutilized") return claims.length > 1 ? "multi" : "single";
  return cause === "Empty" ? "empty" : "";
}

/** For a pool with no room for one more node, at the price of running a node short while the new one starts. */
export const rollsOldFirst = (pool: NodePool): boolean =>
  pool.metadata.annotations?.[Annotation.rollOrder] === "old-first";

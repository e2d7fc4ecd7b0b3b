// Every launch costs money. Whatever makes a pool's claims fail or vanish, it tries again ever more slowly, and then
// with one claim at a time. The count is kept on the pool, so that a restart does not begin it again.
import { createHash } from "node:crypto";
import * as z from "zod/mini";
import { jsonAnnotation } from "../api/annotations.ts";
import { CLAIM_DEPENDENTS, findCondition, isTrue } from "../api/conditions.ts";
import { Annotation, ours } from "../api/names.ts";
import type { NodeClaim } from "../api/nodeclaim.ts";
import type { NodePool } from "../api/nodepool.ts";
import { createdAt, isDeleting } from "../api/objects.ts";
import type { ClusterState } from "../state/cluster-state.ts";
import { backoffMs, HOUR, timestamp } from "../util/clock.ts";
import { stringifyJson } from "../util/json.ts";
import { type RemovalCause, removalOf } from "./removal.ts";

export const BACKOFF_ANNOTATION = ours("launch-backoff");

/** A node that is lost later than this has done its work, and says nothing about the next launch. */
const YOUNG_MS = HOUR;
/** A back-off is forgotten this long after its last try was due. */
const REMEMBERED_MS = 2 * HOUR;

const INTENDED: readonly (RemovalCause | undefined)[] = [
  "Drifted",
  "Empty",
  "Underutilized",
  "DaemonSetRoom",
  "ScaledDown",
  "RollCalledOff",
  // Its offering is avoided instead, as the pods need a node at once.
  "SpotInterruption",
];

const schema = z.object({
  /** How many generations of claims have failed in a row. Claims that fail together count once. */
  failures: z.int().check(z.minimum(1)),
  failedAt: z.iso.datetime(),
  /** Absent while launches are not held. */
  retryAt: z.optional(z.iso.datetime()),
  reason: z.string(),
  message: z.string(),
  /** What the failed claim was built from. An edit of the pool or class deserves a try at once. */
  target: z.string(),
});

export type LaunchBackoff = z.infer<typeof schema>;

export interface LaunchFailure {
  reason: string;
  message: string;
  createdAt: number;
  failedAt: number;
  wasInitialized: boolean;
  target?: string;
}

export interface BackoffSettings {
  firstBackoffMs: number;
  longestBackoffMs: number;
}

/** Changes with anything that would make a new claim turn out differently. */
export function launchTarget(state: ClusterState, pool: NodePool): string {
  const { spec, status } = state.classOf(pool) ?? {};
  const inputs = stringifyJson([pool.spec.template, spec, status?.images, status?.kubernetesVersion]);
  return createHash("sha256").update(inputs).digest("hex").slice(0, 16);
}

export function backoffOf(state: ClusterState, pool: NodePool, now: number): LaunchBackoff | undefined {
  const backoff = jsonAnnotation(pool, BACKOFF_ANNOTATION, schema);
  if (!backoff || now > Date.parse(backoff.retryAt ?? backoff.failedAt) + REMEMBERED_MS) return undefined;
  return backoff.target === launchTarget(state, pool) ? backoff : undefined;
}

/** The back-off that holds the pool's launches, until a claim that was created since has become a node. */
export function activeBackoff(state: ClusterState, pool: NodePool, now: number): LaunchBackoff | undefined {
  const backoff = backoffOf(state, pool, now);
  if (!backoff?.retryAt) return undefined;
  return claimsSince(state, pool, Date.parse(backoff.failedAt)).some((it) => isSound(state, it)) ? undefined : backoff;
}

/** How many claims the pool may create now. */
export function launchAllowance(
  state: ClusterState,
  pool: NodePool,
  now: number,
): { claims: number; because?: string } {
  const isUncounted = (claim: NodeClaim) => {
    const failure = failureOf(claim);
    return failure !== undefined && isNew(state, pool, failure, now);
  };
  if (state.claimsOf(pool).some(isUncounted)) return { claims: 0, because: "a claim has just failed" };
  const backoff = activeBackoff(state, pool, now);
  if (!backoff) return { claims: Infinity };
  if (now < Date.parse(backoff.retryAt ?? "")) {
    return { claims: 0, because: `${backoff.message}; the next try is at ${backoff.retryAt}` };
  }
  // A claim that Azure refuses outright costs nothing, and holds up no other.
  const isTrying = claimsSince(state, pool, Date.parse(backoff.failedAt)).some(
    (claim) => findCondition(claim, "Launched")?.status !== "False",
  );
  return { claims: isTrying ? 0 : 1, because: `${backoff.message}; trying with one claim at a time` };
}

/** The failure that a claim's deletion amounts to, if any. */
export function failureOf(claim: NodeClaim): LaunchFailure | undefined {
  if (!isDeleting(claim)) return undefined;
  const { name, deletionTimestamp = "", annotations } = claim.metadata;
  const { cause, message = "something other than the controller deleted it" } = removalOf(claim) ?? {};
  const [failedAt, wasInitialized] = [Date.parse(deletionTimestamp), isTrue(claim, "Initialized")];
  if (INTENDED.includes(cause)) return undefined;
  if (wasInitialized && (cause === "Expired" || failedAt - createdAt(claim) > YOUNG_MS)) return undefined;
  return {
    reason: cause ?? "ClaimDeleted",
    message: `claim ${name} failed: ${message}`,
    createdAt: createdAt(claim),
    failedAt,
    wasInitialized: wasInitialized && cause !== "ReplacementDrifted" && cause !== "ReplacementTimeout",
    target: isTrue(claim, "Drifted") ? (annotations?.[Annotation.rollTarget] ?? "an earlier one") : undefined,
  };
}

/** The first step that the claim has not completed, in the words of its condition: often Azure's own reason. */
export function whyNotWorking(claim: NodeClaim): string | undefined {
  const step = CLAIM_DEPENDENTS.find((type) => !isTrue(claim, type));
  const { reason, message } = findCondition(claim, step ?? "") ?? {};
  return message ? `${reason}: ${message}` : undefined;
}

/** The pool's back-off after the failure. Undefined if that changes nothing. */
export function countFailure(
  state: ClusterState,
  pool: NodePool,
  failure: LaunchFailure,
  { firstBackoffMs, longestBackoffMs }: BackoffSettings,
  now: number,
): LaunchBackoff | undefined {
  if (!isNew(state, pool, failure, now)) return undefined;
  const { reason, message, failedAt, wasInitialized } = failure;
  const earlier = backoffOf(state, pool, now);
  // In a large pool something always fails. A peer that did better shows that launching as such still works.
  const peers = claimsSince(state, pool, earlier ? Date.parse(earlier.failedAt) : failure.createdAt - 1);
  const outlived = (peer: NodeClaim) => !wasInitialized || now - createdAt(peer) > 2 * (failedAt - failure.createdAt);
  const isIsolated = peers.some((peer) => isSound(state, peer) && outlived(peer));
  const failures = isIsolated ? 1 : (earlier?.failures ?? 0) + 1;
  // One working node that is lost is replaced at once.
  const isHeld = !isIsolated && (failures > 1 || !wasInitialized);
  const retryAt = isHeld ? timestamp(failedAt + backoffMs(failures, firstBackoffMs, longestBackoffMs)) : undefined;
  return { failures, failedAt: timestamp(failedAt), retryAt, reason, message, target: launchTarget(state, pool) };
}

/** Whether the back-off has yet to count the failure. It compares two times of the API server's, never our own clock. */
function isNew(state: ClusterState, pool: NodePool, { createdAt, target }: LaunchFailure, now: number): boolean {
  if (target !== undefined && target !== launchTarget(state, pool)) return false;
  const earlier = backoffOf(state, pool, now);
  return !earlier || createdAt > Date.parse(earlier.failedAt);
}

const claimsSince = (state: ClusterState, pool: NodePool, time: number) =>
  state.claimsOf(pool).filter((claim) => !isDeleting(claim) && createdAt(claim) > time);

const isSound = (state: ClusterState, claim: NodeClaim) => state.isWorking(claim) && !isTrue(claim, "Drifted");

// Starts the successors of the single replicas on a node that is leaving, and calls that off if one does not turn Ready.

import * as z from "zod/mini";
import { Annotation, ours } from "../api/names.ts";
import type { NodeClaim, Pod, ReplicaSet } from "../api/objects.ts";
import { jsonAnnotation, keyOf } from "../api/objects.ts";
import type { Blocker } from "../model/blocker.ts";
import { blockedBy } from "../model/blocker.ts";
import type { ClusterState } from "../model/cluster-state.ts";
import type { Surge } from "../model/surge.ts";
import { hasSurgeStarted, surgeMarkOf, surgeOf, wantedSurgeOf } from "../model/surge.ts";
import { backoffMs, DAY, HOUR, MINUTE, SECOND, timestamp } from "../util/clock.ts";
import type { Write } from "./actions.ts";
import { annotate, event } from "./actions.ts";
import type { Decision, Planning } from "./planning.ts";

/** On a claim. It is written before any ReplicaSet, so that no surge is left without a deadline. */
const SURGE_RECORD = ours("surge");
/** Kubernetes' default for `progressDeadlineSeconds`. A Deployment may also have none, so there is a longest wait. */
const WAIT_MS = { usual: 10 * MINUTE, longest: HOUR };
/** As after a consolidation that went wrong. */
const BACKOFF_MS = { first: 10 * MINUTE, longest: DAY };

const recordSchema = z.object({
  /** Absent while no successor is awaited. */
  startedAt: z.optional(z.iso.datetime()),
  failure: z.optional(z.object({ pod: z.string(), count: z.int(), at: z.iso.datetime(), retryAt: z.iso.datetime() })),
});
type SurgeRecord = z.infer<typeof recordSchema>;

const recordOf = (claim: NodeClaim): SurgeRecord => jsonAnnotation(claim, SURGE_RECORD, recordSchema) ?? {};

const record = (claim: NodeClaim, value: SurgeRecord): Write[] =>
  annotate("claims", claim, { [SURGE_RECORD]: value.startedAt || value.failure ? JSON.stringify(value) : null });

const mark = (replicaSet: ReplicaSet, value: string | null): Write => ({
  type: "Patch",
  kind: "replicaSets",
  object: replicaSet,
  patch: { spec: { template: { metadata: { annotations: { [Annotation.surgeStarted]: value } } } } },
});

export const surgesOn = (state: ClusterState, claim: NodeClaim, now: number): Surge[] =>
  state.maySurge ? state.podsOn(claim).flatMap((pod) => surgeOf(state, pod, now) ?? []) : [];

/**
 * The pod that got no Ready successor, until the next try or until it is replaced, as by a fixed release. It stays even if
 * its Deployment has been paused or scaled since: its new pods are known not to turn Ready.
 */
export function podAwaitingRetry(state: ClusterState, claim: NodeClaim, now: number): Pod | undefined {
  const { failure } = recordOf(claim);
  if (!failure || now >= Date.parse(failure.retryAt)) return undefined;
  return state.podsOn(claim).find((pod) => keyOf(pod) === failure.pod && wantedSurgeOf(state, pod, now));
}

export function surgeBackoff(state: ClusterState, claim: NodeClaim, now: number): Blocker | undefined {
  const { failure } = recordOf(claim);
  if (!failure || !podAwaitingRetry(state, claim, now)) return undefined;
  const message = `pod ${failure.pod} got no Ready successor in time; the next try is at ${failure.retryAt}`;
  return blockedBy("Pod", failure.pod, message, failure.at);
}

/** For a claim whose Node is tainted, so that the successors start elsewhere. */
export function startSurges(state: ClusterState, claim: NodeClaim, now: number): Write[] {
  const surges = surgesOn(state, claim, now);
  if (surges.length === 0 || surgeBackoff(state, claim, now)) return [];
  const { startedAt = timestamp(now), failure } = recordOf(claim);
  return [
    ...record(claim, { startedAt, failure }),
    ...surges
      .filter((surge) => !hasSurgeStarted(surge))
      .flatMap(({ pod, replicaSet }) => [
        // Not `startedAt`, which `kubectl rollout undo` may have copied into the Deployment.
        mark(replicaSet, timestamp(now)),
        ...event("normal", { ...pod, kind: "Pod" }, "Surging", "This pod leaves its node once its successor is Ready"),
      ]),
  ];
}

function deadlineOf({ deployment }: Surge, startedAt: string): number {
  const ownMs = (deployment.spec?.progressDeadlineSeconds ?? 0) * SECOND;
  return Date.parse(startedAt) + Math.min(ownMs || WAIT_MS.usual, WAIT_MS.longest);
}

/** Ends the waits that are over, and takes back each surge that no claim waits for. */
export function endSurges({ state, now }: Planning, out: Decision): void {
  const awaited = new Set<ReplicaSet>();
  for (const claim of state.maySurge ? state.claims : []) {
    const { startedAt, failure } = recordOf(claim);
    out.wake(failure && Date.parse(failure.retryAt));
    if (!startedAt) continue;
    const surges = state.isLeaving(claim) ? surgesOn(state, claim, now) : [];
    for (const surge of surges) {
      awaited.add(surge.replicaSet);
      out.wake(deadlineOf(surge, startedAt));
    }
    const late = surges.find((surge) => now >= deadlineOf(surge, startedAt));
    if (surges.length === 0) out.inOrder(record(claim, { failure }));
    if (!late) continue;
    const count = (failure?.count ?? 0) + 1;
    const retryAt = timestamp(now + backoffMs(count, BACKOFF_MS.first, BACKOFF_MS.longest));
    const message = `pod ${keyOf(late.pod)} stays on its node, as it got no Ready successor in time`;
    out.inOrder(
      record(claim, { failure: { pod: keyOf(late.pod), count, at: timestamp(now), retryAt } }),
      event("warning", { ...late.deployment, apiVersion: "apps/v1", kind: "Deployment" }, "SurgeFailed", message),
    );
  }
  // One without replicas has been rolled away from, and would be rolled back to if it lost its mark.
  for (const replicaSet of state.maySurge ? state.replicaSets.values() : []) {
    if (!surgeMarkOf(replicaSet) || !replicaSet.spec?.replicas || awaited.has(replicaSet)) continue;
    const { namespace, ownerReferences } = replicaSet.metadata;
    const deployment = state.deployments.get(`${namespace}/${ownerReferences?.[0]?.name}`);
    if (deployment && hasSurgeStarted({ deployment, replicaSet }))
      out.inOrder([mark(replicaSet, surgeMarkOf(deployment) ?? null)]);
  }
}

// Buys nodes for pending pods, and for the pods of nodes that are leaving, from the pools without `replicas`.

import type { NodePool, Pod } from "../../api/objects.ts";
import { deletedAt, keyOf, namesOf } from "../../api/objects.ts";
import type { ClusterState } from "../../model/cluster-state.ts";
import { podsToProvision } from "../../model/pods.ts";
import type { Offerings } from "../../model/prices.ts";
import { EMPTY_MEMORY } from "../../model/world.ts";
import { isNew, nominatedClaim, shortUidOf } from "../../scheduling/nominations.ts";
import { expectedOffering } from "../../scheduling/prices.ts";
import { OBSERVED_ALLOCATABLE, observeAllocatable } from "../../scheduling/remembered-allocatable.ts";
import { prepare } from "../../scheduling/schedule.ts";
import { MINUTE, SECOND } from "../../util/clock.ts";
import { groupBy } from "../../util/collections.ts";
import { annotate } from "../actions.ts";
import type { Disruption } from "../disruptions.ts";
import { disruptionsOf, isConsolidation } from "../disruptions.ts";
import { launchAllowance } from "../launch-backoff.ts";
import { isUnstartedDeletion, withNeededNodesKept } from "../needed-again.ts";
import { wouldMoveTwice } from "../placement.ts";
import type { Decision, Method, Planning } from "../planning.ts";
import { CROWDING_POLL_MS, claimsToSeparate } from "../rebalance.ts";
import { bufferDemands } from "./buffer-demand.ts";
import type { BufferPlan } from "./buffers.ts";
import { fillBuffers } from "./buffers.ts";
import { forBusyPools } from "./busy-pools.ts";
import type { Dispute } from "./disputes.ts";
import { awaitingBinding, findDisputes, overrule } from "./disputes.ts";
import type { Purchases } from "./purchases.ts";
import { planPurchases } from "./purchases.ts";
import { recordUnhelpful, UNHELPFUL_CLAIMS } from "./unhelpful-claims.ts";

/** No watch tells that capacity is back, a back-off is over or a wait has run out. */
const RETRY_MS = 10 * SECOND;
/** kube-scheduler binds 50 pods a second unless it is tuned, so a long queue is no refusal. */
const BINDING_MS = 20;
/** A Node that takes longer to be removed may stay for good. To a spread it is an empty domain, which limits all others. */
const USUAL_DRAIN_MS = 3 * MINUTE;

export interface ProvisioningFindings {
  /** Those that were planned for. */
  pods: readonly Pod[];
  purchases: Purchases;
  /** The pods that seem to fit a node and are not bound, and what is bought for them instead. */
  disputes: readonly Dispute[];
  overruled?: Purchases;
  /** Absent while the real pods take turns. */
  buffers?: BufferPlan;
}

const idOf = (pod: Pod) => pod.metadata.uid ?? keyOf(pod);

export const provision: Method = function* (asItIs, out) {
  const planning = withNeededNodesKept(asItIs);
  const { state, policy, now } = planning;
  const all = withoutStayingPods(state, planning.offerings, podsToProvision(state, now));
  const hasNewNodes = state.claims.some((claim) => isNew(claim, now));
  if (all.length > 0 || hasNewNodes) out.poll(Math.min(RETRY_MS, policy.bindingTimeoutMs / 2));
  // This also finds the protected pods that need a node because the deadline of their drain is near.
  if (state.claims.length > 0) out.poll(CROWDING_POLL_MS);
  if (!isBatchComplete(planning, all, out)) return;

  const pods = takeTurns(planning, all, out);
  if (pods.length > 0) yield* prepare(state, planning.offerings);
  const request = {
    ...planning.placement,
    pods,
    lingering: new Set(namesOf(state.claims.filter((it) => now > deletedAt(it) + USUAL_DRAIN_MS))),
    mayBuy: (pool: NodePool) => launchAllowance(state, pool, now),
    settleMs: policy.bindingTimeoutMs,
  };
  const needed = planPurchases(request, (host, pod) => !wouldMoveTwice(state, host, pod));
  const quota = planning.market === "unknown" ? undefined : planning.market.quota;
  const purchases = forBusyPools({ ...request, quota }, needed, policy);
  const overdue = unboundForLong(planning, awaitingBinding(purchases), out);
  // Two plans of one pass would each spend the same limits, so disputes wait for a pass that buys nothing else.
  const disputes = purchases.claims.length === 0 ? findDisputes(request, overdue) : [];
  const overruled = disputes.length > 0 ? overrule(request, disputes) : undefined;

  const { claims: forPods } = overruled ?? purchases;
  const claims = forPods.length === 0 ? claimsToSeparate(request) : forPods;
  for (const planned of claims)
    out.inOrder([{ type: "CreateClaim", draft: planned.claim, reason: "provisioned", planned }]);
  const placements = new Map([...purchases.placements, ...(overruled?.placements ?? [])]);
  const real = { placements, claims, unschedulable: purchases.unschedulable };
  const buffers = pods.length === all.length ? fillBuffers(planning, real, out) : undefined;
  out.provisioning = { pods, purchases, disputes, overruled, buffers };

  // What was learned is kept on pools and classes, so that a restart does not repeat a purchase in vain.
  const [unhelpful, waiting] = [
    [purchases, overruled, buffers?.purchases].flatMap((each) => each?.unhelpful ?? []),
    new Set([...all, ...(buffers?.demands ?? bufferDemands(planning)).flatMap((each) => each.pods)].map(shortUidOf)),
  ];
  for (const pool of planning.pools)
    out.inOrder(
      annotate("pools", pool, { [UNHELPFUL_CLAIMS]: recordUnhelpful(pool, unhelpful, waiting) ?? null }, true),
    );
  for (const [name, nodeClass] of planning.market === "unknown" ? [] : state.classes) {
    const observed = observeAllocatable(state, nodeClass, planning.offerings.get(name) ?? []);
    out.inOrder(annotate("classes", nodeClass, { [OBSERVED_ALLOCATABLE]: observed ?? null }, true));
  }
};

/** Pods are planned together once no new one has come for a moment. A stream of them can put that off only for so long. */
export function isBatchComplete({ memory, policy, now }: Planning, pods: readonly Pod[], out: Decision): boolean {
  const hasGrown = pods.some((pod) => !memory.waitingPods.has(idOf(pod)));
  const batch = hasGrown ? { openedAt: memory.batch.openedAt || now, grewAt: now } : memory.batch;
  const closesAt = batch.openedAt && Math.min(batch.grewAt + policy.batchIdleMs, batch.openedAt + policy.batchMaxMs);
  const isAtOnce = memory.plannedAt === 0 || memory.hadTurn.size > 0;
  const dueAt = isAtOnce ? now : Math.max(closesAt, memory.plannedAt + policy.batchIdleMs);
  out.wake(dueAt);
  out.remember({
    waitingPods: new Set(pods.map(idOf)),
    ...(now < dueAt ? { batch } : { batch: EMPTY_MEMORY.batch, plannedAt: now }),
  });
  return now >= dueAt;
}

/**
 * The next pods whose turn it is. Those of one workload are next to each other, and so mostly stay together. Pods that
 * have a claim cost little to plan, and must keep their room on it, so they are in every pass.
 */
function takeTurns({ state, memory, now }: Planning, pods: readonly Pod[], out: Decision): Pod[] {
  const byClaim = groupBy(pods, (pod) => {
    const claim = nominatedClaim(state, pod);
    return claim !== undefined && !state.isInitialized(claim);
  });
  const [nominated, others] = [byClaim.get(true) ?? [], byClaim.get(false) ?? []];
  const waiting = others.length > memory.podsPerPass ? others.filter((pod) => !memory.hadTurn.has(idOf(pod))) : others;
  const isLast = waiting.length <= memory.podsPerPass;
  const taken = isLast
    ? waiting
    : waiting.toSorted((a, b) => (keyOf(a) < keyOf(b) ? -1 : 1)).slice(0, memory.podsPerPass);
  out.remember({ hadTurn: new Set(isLast ? [] : [...memory.hadTurn, ...taken.map(idOf)]) });
  if (!isLast) out.wake(now + 1);
  return [...nominated, ...taken];
}

function unboundForLong({ memory, policy, now }: Planning, pods: readonly Pod[], out: Decision): Pod[] {
  const since = (pod: Pod) => memory.unboundSince.get(idOf(pod)) ?? now;
  out.remember({ unboundSince: new Map(pods.map((pod) => [idOf(pod), since(pod)])) });
  return pods.filter((pod) => now - since(pod) >= policy.bindingTimeoutMs + pods.length * BINDING_MS);
}

/**
 * Leaves out the pods of a consolidation that lacks a replacement, or has one that is sold out. It is about to be called
 * off, so they stay where they are, and a node that was bought for them in that moment would be bought in vain. The same
 * holds for one that only deletes: it is called off if its pods lose their room.
 */
function withoutStayingPods(state: ClusterState, offerings: Offerings, pods: readonly Pod[]): Pod[] {
  const isFailing = ({ record, replacements }: Disruption) =>
    isConsolidation(record.cause) &&
    replacements.filter((claim) => claim.status?.providerID || expectedOffering(offerings, claim)).length <
      record.replacements.length;
  const staying = new Set(
    disruptionsOf(state)
      .filter((each) => isFailing(each) || isUnstartedDeletion(each))
      .flatMap(({ claims }) => claims.flatMap((claim) => state.podsOn(claim))),
  );
  return pods.filter((pod) => !staying.has(pod));
}

// Whether a node's pods will have somewhere to go. It is the one question here that needs the offerings.

import { findCondition } from "../api/conditions.ts";
import { Annotation, Label, ROLL_TAINT } from "../api/names.ts";
import { failsHealthCheck, isHealthy } from "../api/node-health.ts";
import type { NodeClaim, NodePool } from "../api/objects.ts";
import { type Draft, isDeleting, keyOf, namesOf, type Pod, type PodSpec } from "../api/objects.ts";
import type { Blocker } from "../model/blocker.ts";
import type { ClusterState } from "../model/cluster-state.ts";
import { gistOf, lastEvents, lastSeen } from "../model/events.ts";
import { newClaim } from "../model/new-claim.ts";
import { movablePods, podsToProvision } from "../model/pods.ts";
import type { Offerings } from "../model/prices.ts";
import { hasSuccessor } from "../model/surge.ts";
import type { InstanceType } from "../provider/instance-types/instance-type.ts";
import { nodePrice } from "../provider/instance-types/offerings.ts";
import { QUOTA_REACHED } from "../provider/launch/failures.ts";
import { amountsOf } from "../scheduling/allocatable.ts";
import { existingNodes } from "../scheduling/existing-nodes.ts";
import { offeringOf } from "../scheduling/prices.ts";
import { coresOf } from "../scheduling/requests.ts";
import { schedule } from "../scheduling/schedule.ts";
import type { ExistingDestination, SchedulingOptions, UnschedulablePod } from "../scheduling/types.ts";
import { MINUTE, timestamp } from "../util/clock.ts";
import { memoized, sum } from "../util/collections.ts";
import { count } from "../util/words.ts";
import { hasTaint } from "./actions.ts";
import { launchAllowance } from "./launch-backoff.ts";
import { isStatic, launchZones, spread, zoneOf } from "./replicas.ts";

/** On a claim whose pods would be stranded: what the controller found, for those who have no offerings to ask. */
export const BLOCKED_CONDITION = "DisruptionBlocked";

/** Upstream repeats its Event every two minutes for as long as it holds. */
const EVENT_HOLDS_MS = 5 * MINUTE;

export interface PlacementContext {
  state: ClusterState;
  offerings: Offerings;
  options?: SchedulingOptions;
  now: number;
}

export type Replacements = { drafts: Draft<NodeClaim>[]; blocker?: undefined } | { blocker: Blocker };

export const podsToMove = (state: ClusterState, claims: readonly NodeClaim[]): Pod[] =>
  claims.flatMap((claim) => movablePods(state, claim).filter((pod) => !hasSuccessor(state, pod)));

/** Why no claim of the pool could launch now. */
export function launchBlocker({ state, offerings }: PlacementContext, pool: NodePool): Blocker | undefined {
  const instanceTypes = offerings.get(state.classNameOf(pool) ?? "");
  const none = instanceTypes ? launchZones(pool, instanceTypes).none : "the VM sizes are not known";
  return none
    ? {
        reason: "Unschedulable",
        object: { kind: "NodePool", name: pool.metadata.name },
        message: `no replacement can be launched: ${none}`,
      }
    : undefined;
}

/** One claim for one in a pool with `replicas`, in the zone that then has the fewest, or else the old node's own. */
export function staticReplacement(
  simulation: PlacementContext,
  pool: NodePool,
  old: NodeClaim,
  staying: readonly NodeClaim[],
): Replacements {
  const { state, offerings, now } = simulation;
  const instanceTypes = offerings.get(state.classNameOf(pool) ?? "");
  const blocker = launchBlocker(simulation, pool);
  if (blocker) return { blocker };
  const { zones } = launchZones(pool, instanceTypes ?? []);

  const inZone = (zone: string | undefined): Replacements => {
    const drafts = [newClaim(pool, { [Annotation.preferredZone]: zone })];
    if (podsToMove(state, [old]).length === 0) return { drafts };
    const { stranded } = place({ ...simulation, state: withDrafts(state, drafts, now) }, [old], new Set());
    return stranded.length > 0 ? { blocker: strandedBlocker(stranded) } : { drafts };
  };
  const [emptiest] = spread(1, zones, staying);
  const first = inZone(emptiest);
  // A zonal disk ties its pod to the old node's zone.
  return first.blocker && emptiest !== zoneOf(old) && zones.includes(zoneOf(old)) ? inZone(zoneOf(old)) : first;
}

/** A node that needs a replacement of this share of its own price, or more, was well used. */
const WELL_USED = 0.7;

/** Replicas must go on sharing their parts, by which the scheduler groups them. */
const withoutZones = memoized((spreads: NonNullable<PodSpec["topologySpreadConstraints"]>) =>
  spreads.filter(({ topologyKey }) => topologyKey !== Label.zone),
);

/**
 * One node in the same zone for all the pods of a well-used one, at no higher price. Several small nodes may cost less on
 * paper, but kube-scheduler strands room on each, so a roll that broke up every node would end with a higher bill.
 */
function likeForLike(
  { state, offerings, options, now }: PlacementContext,
  old: NodeClaim,
  alsoGoing: ReadonlySet<string>,
) {
  const pods = podsToMove(state, [old]);

  const others = existingNodes(state, offerings).all.filter(
    (node) => !node.isLeaving && node.claim !== old && !alsoGoing.has(node.claim?.metadata.name ?? ""),
  );
  const spare = sum(others, ({ free }) => Math.max(free.cpu ?? 0, 0)) - coresOf(podsToProvision(state, now));
  // They may well fit on the nodes that there are, once these are a fifth free.
  if (spare > coresOf(pods) + sum(others, ({ node }) => amountsOf(node?.status?.allocatable ?? {}).cpu ?? 0) / 5)
    return undefined;
  // They stay in their zone, so a spread over zones stays as it is, whichever other nodes are being replaced.
  const inPlace = pods.map((pod) => {
    const kept = pod.spec?.topologySpreadConstraints && withoutZones(pod.spec.topologySpreadConstraints);
    // If the spread is uneven already, a pod with a disk may have no place at all, and the node would be bought in vain.
    const hasDisk = pod.spec?.volumes?.some(({ persistentVolumeClaim }) => persistentVolumeClaim);
    return pod.spec && kept && !hasDisk ? { ...pod, spec: { ...pod.spec, topologySpreadConstraints: kept } } : pod;
  });
  const plan = schedule({
    ...{ state, offerings, options, pods: inPlace, without: new Set([keyOf(old)]), mayUse: () => false },
    mayBuy: (pool) => ({
      claims: pool === state.poolOf(old) ? Math.min(launchAllowance(state, pool, now).claims, 1) : 0,
    }),
    mayLaunch: ({ offering }) => offering.zone === zoneOf(old),
  });
  const own = offeringOf(state, offerings, old);
  if (!own) return undefined;
  const share = sum(plan.claims, ({ offering }) => nodePrice(offering) ?? NaN) / (nodePrice(own) ?? NaN);
  return plan.unschedulable.length === 0 && share >= WELL_USED && share <= 1
    ? plan.claims.map(({ claim }) => claim)
    : undefined;
}

/** What the pods of the claim need bought, which may be nothing. The claims named in `alsoGoing` get none of them. */
export function dynamicReplacements(
  simulation: PlacementContext,
  old: NodeClaim,
  alsoGoing: ReadonlySet<string>,
): Replacements {
  if (podsToMove(simulation.state, [old]).length === 0) return { drafts: [] };
  const alike = likeForLike(simulation, old, alsoGoing);
  if (alike) return { drafts: alike };
  const { stranded, drafts } = place(simulation, [old], alsoGoing);
  return stranded.length > 0 ? { blocker: strandedBlocker(stranded) } : { drafts };
}

/**
 * What keeps the pods of claims that are about to be deleted from having a healthy node at once. The pods of nodes that
 * are draining, or are `going` in this same pass, take their room first.
 */
export function placementBlocker(
  context: PlacementContext,
  claims: readonly NodeClaim[],
  going: ReadonlySet<NodeClaim>,
  mayEvictTwice = false,
): Blocker | undefined {
  const { state, offerings, options, now } = context;
  const own = podsToMove(state, claims);
  if (own.length === 0) return undefined;
  const draining = new Set(
    podsToMove(
      state,
      state.claims.filter((claim) => isDeleting(claim) || going.has(claim)),
    ),
  );
  const earlier = podsToProvision(state, now).filter((pod) => draining.has(pod));
  // Were the pods of other chosen nodes taken as gone, two nodes could each wait for the other to even out a spread.
  const others = state.claims.filter(
    (it) => state.isLeaving(it) && !isDeleting(it) && !going.has(it) && !claims.includes(it),
  );
  const lingering = new Set(namesOf(others));
  const request = { state, offerings, options, without: new Set(namesOf(claims)), lingering };
  const mayUse = (host: ExistingDestination, pod: Pod) =>
    isUsable(host) && (mayEvictTwice || !wouldMoveTwice(state, host, pod));
  const strandedAmong = (pods: Pod[]) =>
    schedule({
      ...request,
      pods,
      mayUse: (host, pod) => !host.isStarting && mayUse(host, pod),
      mayBuy: () => ({ claims: 0 }),
    }).unschedulable;
  const stranded = strandedAmong([...earlier, ...own]);
  const hopeless = new Set(
    stranded.some(({ pod }) => draining.has(pod)) ? strandedAmong(earlier).map(({ pod }) => pod) : [],
  );
  const [waiting] =
    hopeless.size > 0 ? strandedAmong([...earlier.filter((pod) => !hopeless.has(pod)), ...own]) : stranded;
  if (!waiting) return undefined;

  const { unschedulable } = schedule({ ...request, pods: own, mayUse });
  // Where no other room can be bought, a second eviction is better than a roll that never ends.
  if (unschedulable.length > 0)
    return mayEvictTwice ? strandedBlocker(unschedulable) : placementBlocker(context, claims, going, true);
  return {
    reason: "Unschedulable",
    object: { kind: "Pod", name: keyOf(waiting.pod) },
    message: `pod ${keyOf(waiting.pod)} waits for a new node`,
  };
}

/** A roll is about to evict the pod, and the host is replaced next. A pool with `replicas` can buy no other room. */
export function wouldMoveTwice(state: ClusterState, host: ExistingDestination, { spec }: Pod): boolean {
  const node = hasTaint(host.node, ROLL_TAINT) ? state.nodes.get(spec?.nodeName ?? "") : undefined;
  const [claim, pool] = node ? [state.claimOf(node), state.poolOf(node)] : [];
  return !!claim && !!pool && !isStatic(pool) && !isDeleting(claim) && hasTaint(node, ROLL_TAINT);
}

/** kube-scheduler would bind a pod to an unhealthy Node that is Ready, but we evict none for such a place. */
const isUsable = ({ node, isStarting }: ExistingDestination): boolean =>
  isStarting ? !failsHealthCheck(node) : isHealthy(node);

/** The last such answer of the Karpenter in charge. */
export function storedPlacementBlocker(state: ClusterState, claim: NodeClaim, now: number): Blocker | undefined {
  if (!state.isStandalone) {
    const event = lastEvents(state, "NodeClaim", claim).find(({ reason }) => reason === BLOCKED_CONDITION);
    if (!event?.message?.startsWith("Not all pods would schedule") || now - lastSeen(event) > EVENT_HOLDS_MS)
      return undefined;
    const message = `Karpenter said: ${gistOf(event)}`;
    return {
      reason: "Unschedulable",
      object: { kind: "NodeClaim", name: claim.metadata.name },
      message,
      since: event.firstTimestamp,
      seenAt: timestamp(lastSeen(event)),
    };
  }
  const condition = findCondition(claim, BLOCKED_CONDITION);
  if (condition?.status !== "True") return undefined;
  const { message = "", lastTransitionTime: since } = condition;
  return { reason: "Unschedulable", object: { kind: "NodeClaim", name: claim.metadata.name }, message, since };
}

/** The cluster as it will be once the drafts are created to replace `old`. */
export function withDrafts(
  state: ClusterState,
  drafts: readonly Draft<NodeClaim>[],
  now: number,
  old?: NodeClaim,
): ClusterState {
  const created = drafts.map(({ metadata, spec }, at) => ({
    metadata: {
      ...metadata,
      name: `${metadata.generateName}${state.claims.length + at}.draft`,
      creationTimestamp: timestamp(now),
    },
    spec,
  }));
  const chosen = { type: "DisruptionReason", status: "True", lastTransitionTime: timestamp(now) } as const;
  const marked = (claim: NodeClaim) =>
    claim === old
      ? { ...claim, status: { ...claim.status, conditions: [...(claim.status?.conditions ?? []), chosen] } }
      : claim;
  return state.with({ claims: [...state.claims.map(marked), ...created] });
}

/** The pods of nodes that are already leaving have first call on the free room, so they are placed along with these. */
function place(
  { state, offerings, options, now }: PlacementContext,
  claims: NodeClaim[],
  alsoGoing: ReadonlySet<string>,
) {
  const own = new Set(podsToMove(state, claims));
  const earlier = podsToProvision(state, now).filter((pod) => pod.spec?.nodeName && !own.has(pod));
  const mayBuy = (pool: NodePool) => {
    const allowance = isStatic(pool) ? { claims: 0 } : launchAllowance(state, pool, now);
    // Azure might sell the first of several replacements and refuse the last, and all would be deleted again.
    const isLimited = allowance.claims > 1 && isShortOfQuota(offerings.get(state.classNameOf(pool) ?? "") ?? []);
    return isLimited ? { claims: 1, because: "Azure has just refused a VM for lack of quota" } : allowance;
  };
  const request = { state, offerings, options, mayBuy };

  const plan = schedule({
    ...request,
    pods: [...earlier, ...own],
    without: new Set(namesOf(claims)),
    mayUse: (host, pod) => !own.has(pod) || (isUsable(host) && !alsoGoing.has(host.claim?.metadata.name ?? "")),
  });
  const isInDoubt = plan.unschedulable.some(({ pod }) => !own.has(pod));
  const hopeless = new Set(
    isInDoubt ? schedule({ ...request, pods: earlier }).unschedulable.map(({ pod }) => pod) : [],
  );
  return {
    stranded: plan.unschedulable.filter(({ pod }) => !hopeless.has(pod)),
    drafts: plan.claims.filter(({ pods }) => pods.some((pod) => own.has(pod))).map(({ claim }) => claim),
  };
}

const isShortOfQuota = memoized((instanceTypes: readonly InstanceType[]) =>
  instanceTypes.some(({ offerings }) =>
    offerings.some(
      ({ capacityType, unavailableBecause }) => capacityType === "on-demand" && unavailableBecause === QUOTA_REACHED,
    ),
  ),
);

function strandedBlocker([first, ...others]: readonly UnschedulablePod[]): Blocker {
  const name = first ? keyOf(first.pod) : "";
  const more = others.length > 0 ? ` and ${count(others.length, "other")}` : "";
  return {
    reason: "Unschedulable",
    object: { kind: "Pod", name },
    message: `pod ${name}${more} would have nowhere to go: ${first?.message}`,
  };
}

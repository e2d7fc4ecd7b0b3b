// Why a node is being removed, what will remove it next, or what keeps it.

import { findCondition } from "../../api/conditions.ts";
import { Label } from "../../api/names.ts";
import { isDeleting, keyOf, type Node, type NodeClaim } from "../../api/objects.ts";
import { historyOf, nameOf } from "../../history/history.ts";
import type { BlockerReason } from "../../model/blocker.ts";
import { type ClusterState, replacedBy } from "../../model/cluster-state.ts";
import { lastEvents, lastSeen } from "../../model/events.ts";
import { movablePods } from "../../model/pods.ts";
import { hasSurgeStarted } from "../../model/surge.ts";
import type { World } from "../../model/world.ts";
import { decide, METHODS, SEARCH } from "../../planner/decide.ts";
import { disruptionOf, isConsolidation } from "../../planner/disruptions.ts";
import { describeCause } from "../../planner/drift/cause.ts";
import { driftOf } from "../../planner/drift/claim-drift.ts";
import { DriftExplainer } from "../../planner/drift/explainer.ts";
import { expiresAt } from "../../planner/expiry.ts";
import { whyNotWorking } from "../../planner/launch-backoff.ts";
import type { DisruptionCause } from "../../planner/removal.ts";
import { isStatic, replicasOf } from "../../planner/replicas.ts";
import type { NodeStatus } from "../../planner/status.ts";
import { surgesOn } from "../../planner/surge.ts";
import { requestedPercents } from "../../planner/utilization.ts";
import { billIn } from "../../scheduling/prices.ts";
import { HOUR, MINUTE, timestamp } from "../../util/clock.ts";
import { memoized } from "../../util/collections.ts";
import { count, dollars, someOf } from "../../util/words.ts";
import { entriesOf, forecast } from "../forecast.ts";
import { type Answer, fromBlocker, quoted, type Reason } from "./answer.ts";
import { buffersOn } from "./buffer.ts";
import { risksOn } from "./risks.ts";

const FROM_SIMULATION: BlockerReason[] = [
  "UnknownPrice",
  "Unschedulable",
  "KeptApart",
  "Full",
  "Price",
  "Balanced",
  "NotExamined",
];
/** Upstream also emits `DisruptionBlocked` for what we can see for ourselves, and whether or not it wants to remove the node. */
const WORTH_QUOTING = /^(Unconsolidatable|Consolidation|NodeRepairBlocked)|^DisruptionBlocked .*nominated/;

const decided = memoized((world: World) => decide(world, [METHODS.disruptions]));
const searched = memoized((world: World) => decide(world, [SEARCH]));

/** What may keep a node only until others have been removed, or a timer has run out. */
const MAY_PASS: BlockerReason[] = ["Waiting", "Budget", "NotExamined", "ConsolidateAfter", "Nominated"];

/** By the claim's name, the consolidations of the next hour. */
const removalsAhead = memoized((world: World) => {
  const removals = entriesOf(forecast(world, [], { forMs: HOUR }), "deleted");
  return new Map(
    removals
      .filter(({ cause }) => isConsolidation(cause as DisruptionCause))
      .map((entry) => [keyOf(entry.claim), entry]),
  );
});

/** Upstream says `Unconsolidatable` again at most this often, so an Event of this age is still its last word. */
const EVENT_HOLDS_MS = 15 * MINUTE;

/** What upstream has just said of a node counts for more than our estimate of it. */
function outranked({ state, now }: World, claim: NodeClaim, reasons: Reason[]): Reason[] {
  const event = state.isStandalone
    ? undefined
    : lastEvents(state, "NodeClaim", claim).find(({ reason }) => reason === "Unconsolidatable");
  const changedAt = Date.parse(claim.status?.lastPodEventTime ?? "") || 0;
  const isFresh =
    event &&
    now - lastSeen(event) < EVENT_HOLDS_MS &&
    lastSeen(event) >= changedAt &&
    !/^NodePool /.test(event.message ?? "");
  return isFresh ? reasons.filter(({ estimate }) => !estimate) : reasons;
}

/** Whether sizes and prices would add to the answer. */
export function mayBeConsolidated(state: ClusterState, claim: NodeClaim): boolean {
  const pool = state.poolOf(claim);
  return pool !== undefined && !isStatic(pool) && !state.isLeaving(claim) && state.isInitialized(claim);
}

/** Nothing weighs it against other nodes: neither consolidation, nor a scale-down, nor a move that is under way. */
export function needsOnlyItsPods(state: ClusterState, claim: NodeClaim): boolean {
  const pool = state.poolOf(claim);
  if (!pool || !isStatic(pool) || !state.isInitialized(claim) || state.buffers.length > 0) return false;
  return replicasOf(state, pool).missing >= 0 && !disruptionOf(state, claim);
}

export function whyClaim(world: World, claim: NodeClaim): Answer {
  const { state: fate, reasons } = fateOf(world, claim);
  const { state } = world;
  const events = state.isStandalone ? [] : lastEvents(state, "NodeClaim", claim);
  const quotes = events.filter(({ reason, message }) => WORTH_QUOTING.test(`${reason} ${message}`)).map(quoted);
  return {
    kind: "NodeClaim",
    name: claim.metadata.name,
    state: fate,
    reasons: [...reasons, ...quotes, ...origin(world, claim)],
  };
}

export function whyNode(world: World, node: Node): Answer {
  const { state } = world;
  const [{ name }, claim] = [node.metadata, state.claimOf(node)];
  if (claim) return { ...whyClaim(world, claim), kind: "Node", name };
  const reason = state.unclaimedNodes.includes(node)
    ? {
        reason: "ClaimLost",
        message: "its NodeClaim was deleted, so no NodePool counts or replaces it; see doctor leaks",
      }
    : { reason: "NoClaim", message: "it has no NodeClaim, so Karpenter did not launch it and never removes it" };
  return { kind: "Node", name, state: "unmanaged", reasons: [reason] };
}

/** The removal that is under way or comes next, what blocks it, and what is at risk on the node. */
export function fateOf(world: World, claim: NodeClaim): Pick<Answer, "state" | "reasons"> {
  const { state, reasons } = removalStatus(world, claim);
  const risks = risksOn(world.state, claim, world.now)
    .filter((risk) => !reasons.some(({ message }) => message.includes(risk.message)))
    .map(({ reason, message }) => ({ reason, message }));
  return { state, reasons: [...buffersOn(world, claim), ...reasons, ...risks] };
}

function removalStatus(world: World, claim: NodeClaim): Pick<Answer, "state" | "reasons"> {
  const { state } = world;
  const status: Partial<NodeStatus> = decided(world).nodes.get(keyOf(claim)) ?? {};
  const { phase = "staying", blockers = [] } = status;
  const blocking = blockers.map(fromBlocker);
  if (phase === "terminating")
    return { state: phase, reasons: [deletion(world, claim), ...drift(state, claim), ...blocking] };

  const causes = [
    ...underWay(world, claim),
    ...unhealthy(world, status.repair),
    ...(status.cause === "ScaledDown" ? [surplus(state, claim)] : []),
    ...drift(state, claim),
  ];
  const expiring = expiry(claim, phase, status);
  if (phase !== "staying") {
    const isBlocked = phase === "waiting" && blocking.length > 0;
    return { state: isBlocked ? "blocked" : phase, reasons: [...causes, ...blocking, ...expiring] };
  }
  if (!state.isInitialized(claim)) {
    const starting = { reason: "Starting", message: whyNotWorking(claim) ?? "it is yet to be launched" };
    return { state: "starting", reasons: [starting, ...causes, ...blocking, ...expiring] };
  }
  const kept = outranked(world, claim, consolidation(world, claim));
  const isNext = kept.some(({ reason }) => ["Empty", "Underutilized", "DaemonSetRoom"].includes(reason));
  return { state: isNext ? "waiting" : "staying", reasons: [...causes, ...blocking, ...kept, ...expiring] };
}

function deletion({ state, now }: World, { metadata }: NodeClaim): Reason {
  const removal = historyOf(state, now).findLast(({ nodeClaim }) => nodeClaim === metadata.name);
  const { cause = "Unknown", message = "nothing says why", inferred } = removal ?? {};
  return {
    reason: cause,
    message: `it is being deleted: ${message}${inferred ? " (inferred)" : ""}`,
    since: metadata.deletionTimestamp,
  };
}

const nodesNamed = (state: ClusterState, claimNames: readonly string[]) =>
  someOf(claimNames.map((nodeClaim) => nameOf({ nodeClaim, node: state.claim(nodeClaim)?.status?.nodeName })));

function underWay({ state, now }: World, claim: NodeClaim): Reason[] {
  const disruption = disruptionOf(state, claim);
  if (!disruption) return [];
  const { cause, claims, replacements, hourlySaving, message } = disruption.record;
  if (disruption.replacements.includes(claim))
    return [{ reason: "Replacement", message: `it is to replace ${nodesNamed(state, claims)} (${cause})` }];
  const surging = surgesOn(state, claim, now)
    .filter(hasSurgeStarted)
    .map(({ pod }) => keyOf(pod));
  const awaited =
    surging.length > 0
      ? `a successor is Ready for ${someOf(surging)}`
      : replacements.length > 0 && `${nodesNamed(state, replacements)} can take its pods`;
  const parts = [
    awaited ? `it is removed once ${awaited}` : `it is about to be deleted: ${message}`,
    hourlySaving && `that saves ${dollars(hourlySaving)}`,
  ];
  const since = findCondition(claim, "DisruptionReason")?.lastTransitionTime;
  const waits = disruption.isForeign
    ? "Karpenter has chosen it, and deletes it once any replacement is ready"
    : undefined;
  return [{ reason: cause, message: waits ?? parts.filter(Boolean).join("; "), since }];
}

function unhealthy({ state, now }: World, repair: NodeStatus["repair"]): Reason[] {
  if (!repair) return [];
  const { cause, message } = repair.removal;
  const when = repair.dueAt > now ? `at ${timestamp(repair.dueAt)}` : "now";
  const ours =
    repair.blockers.length > 0
      ? "it stays"
      : `it is due to be ${repair.replacesFirst ? "replaced" : "deleted"} ${when}`;
  return [
    {
      reason: cause,
      message: `${message}; ${state.isStandalone ? ours : "upstream acts on that only with its NodeRepair gate on"}`,
    },
  ];
}

const surplus = (state: ClusterState, claim: NodeClaim): Reason => ({
  reason: "ScaledDown",
  message: `its NodePool has more nodes than its ${state.poolOf(claim)?.spec.replicas} replicas, and needs this one least`,
});

function drift(state: ClusterState, claim: NodeClaim): Reason[] {
  const { causes, drifted } = driftOf(state, claim, new DriftExplainer().index(state));
  const since = findCondition(claim, "Drifted")?.lastTransitionTime;
  const aside = drifted ? "" : "; but drift never replaces a node outside a NodePool";
  return causes.map((cause) => ({ reason: "Drifted", message: describeCause(cause) + aside, since }));
}

function expiry(claim: NodeClaim, phase: NodeStatus["phase"], { cause, at }: Partial<NodeStatus>): Reason[] {
  const deadline = expiresAt(claim);
  if (!Number.isFinite(deadline)) return [];
  const isEarly = cause === "Expired" && at !== undefined && at < deadline;
  const early = isEarly ? `its replacement begins at ${timestamp(at)}, and ` : "";
  const message = `${early}it is deleted at ${timestamp(deadline)} whatever the budgets say, by its own expireAfter of ${claim.spec.expireAfter}`;
  return [{ reason: cause === "Expired" && phase !== "staying" ? "Expired" : "Expires", message }];
}

/** The controller's own search comes first, as a node that cannot be removed alone may be with others. */
function consolidationStatus(world: World, claim: NodeClaim): NodeStatus | undefined {
  const isWorthIt = world.market !== "unknown" && mayBeConsolidated(world.state, claim);
  const status = isWorthIt ? searched(world).nodes.get(keyOf(claim)) : undefined;
  const isSkipped = status?.kept?.some(({ reason }) => reason === "NotExamined");
  return status && !isSkipped ? status : decide(world, [SEARCH], new Set([keyOf(claim)])).nodes.get(keyOf(claim));
}

function consolidation(world: World, claim: NodeClaim): Reason[] {
  const { state, market } = world;
  if (!state.poolOf(claim))
    return [{ reason: "NoNodePool", message: "it is in no NodePool, so it is neither consolidated nor rolled" }];
  if (!state.knows("pods")) return [];
  const { move, kept = [] } = consolidationStatus(world, claim) ?? {};
  const estimate = state.isStandalone ? undefined : true;

  if (move && state.isStandalone) return [{ reason: move.cause, message: `it is next to be removed: ${move.message}` }];
  const removal =
    market === "unknown" || !(move || kept.every(({ reason }) => MAY_PASS.includes(reason)))
      ? undefined
      : removalsAhead(world).get(keyOf(claim));

  if (removal?.cause) {
    // A forecast of our rules does not wait for a move to be validated.
    const at = removal.at + (world.policy.rules === "ours" ? world.policy.consolidationValidationMs : 0);
    const when = `in about ${count(Math.ceil((at - world.now + 1) / MINUTE), "minute")}`;
    const message = move
      ? `it is next to be removed: ${move.message}`
      : `it would be removed ${when}, if the pods stay as they are`;
    const others = move ? [] : kept.map(({ reason, message }) => ({ reason, message }));
    return [{ reason: removal.cause, message, estimate: true }, ...others];
  }
  return kept
    .filter(({ reason }) => market !== "unknown" || !FROM_SIMULATION.includes(reason))
    .map(({ reason, message, object }) => ({
      reason: reason === "Blocked" ? `BlockedBy${object?.kind ?? "Node"}` : reason,
      message,
      estimate: FROM_SIMULATION.includes(reason) ? estimate : undefined,
    }));
}

/** What it is, what is on it, and how it came to be here. */
function origin(world: World, claim: NodeClaim): Reason[] {
  const { state } = world;
  const { labels = {}, creationTimestamp } = claim.metadata;
  const [pool, node, price] = [state.poolOf(claim), state.nodeOf(claim), billIn(world, [claim]).lines[0]?.vm.price];
  const purpose =
    pool && (isStatic(pool) ? `as one of the replicas of NodePool ${keyOf(pool)}` : `by NodePool ${keyOf(pool)}`);
  const launched = [
    replacedBy(claim).length > 0
      ? `it was launched to replace ${nodesNamed(state, replacedBy(claim))}`
      : `it was launched ${purpose ?? "on its own"}`,
    [labels[Label.instanceType], labels[Label.capacityType], labels[Label.zone], price && dollars(price)]
      .filter(Boolean)
      .join(", "),
  ];
  const reasons: Reason[] = [
    { reason: "Launched", message: launched.filter(Boolean).join(": "), since: creationTimestamp },
  ];
  if (!node?.status?.allocatable || !state.knows("pods") || isDeleting(claim)) return reasons;

  const [requested, movable] = [new Map(requestedPercents(state, [node])), movablePods(state, node).map(keyOf).sort()];
  const share = (resource: string) => `${Math.round(requested.get(resource) ?? 0)}% of its ${resource}`;
  const pods =
    movable.length > 0
      ? `${count(movable.length, "pod")} would have to move: ${someOf(movable, 3)}`
      : "no pod would have to move";
  return [{ reason: "Usage", message: `${share("cpu")} and ${share("memory")} are requested; ${pods}` }, ...reasons];
}

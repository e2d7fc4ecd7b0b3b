// What has evicted a workload's pods, what will move them next, and what would protect them.

import { findCondition } from "../../api/conditions.ts";
import { Annotation, Label } from "../../api/names.ts";
import { createdAt, isDeleting, keyOf, type Pod } from "../../api/objects.ts";
import { isDoNotDisrupt, ownerOf } from "../../api/pods.ts";
import { NO_ZONE } from "../../api/requirements.ts";
import { type PastRemoval, removedAt } from "../../history/history.ts";
import { type ClusterState, nodeNameOf } from "../../model/cluster-state.ts";
import { lastSeen } from "../../model/events.ts";
import { neverAllowsEviction } from "../../model/pdbs.ts";
import { surgeOf } from "../../model/surge.ts";
import type { World } from "../../model/world.ts";
import { decide } from "../../planner/decide.ts";
import { JUST_STARTED_MS } from "../../scheduling/nominations.ts";
import { ENOUGH_DOMAINS } from "../../scheduling/separation.ts";
import { apartTermsOf } from "../../scheduling/topology-terms.ts";
import { isReady } from "../../simulation/pods.ts";
import { MINUTE, SECOND, timestamp } from "../../util/clock.ts";
import { groupBy, memoized } from "../../util/collections.ts";
import { count, someOf } from "../../util/words.ts";
import { describeCutOff, entriesOf, forecast } from "../forecast.ts";
import { describeWhy, namesPod, type Workload } from "../removals.ts";
import { whyWaiting } from "../troubles.ts";
import type { Answer, Reason } from "./answer.ts";

interface Eviction {
  at: number;
  cause: string;
  /** Its node's record, where there is one. */
  removal?: PastRemoval;
  /** It is known from the pod's own Event, so `at` is exact. */
  isExact: boolean;
}

/** Pods that are evicted within this time of each other are taken to be down together, as few pods start faster. */
const TOGETHER_MS = 10 * SECOND;

/** The name of the workload of this kind that the pod belongs to. A CronJob names each Job after itself and a time. */
export function ownerNamed(kind: Workload["kind"], pod: Pod): string | undefined {
  const { namespace, ownerReferences } = pod.metadata;
  const direct = ownerReferences?.find(({ controller }) => controller);
  const owner = kind === "ReplicaSet" ? { ...direct, name: `${namespace}/${direct?.name}` } : ownerOf(pod);
  if (kind === "CronJob" && owner.kind === "Job") return /^(.*)-\d{8}$/.exec(owner.name)?.[1];
  return owner.kind === kind ? owner.name : undefined;
}

export const podsOf = ({ pods }: ClusterState, { kind, name }: Workload): Pod[] =>
  pods.filter((pod) => ownerNamed(kind, pod) === name);

/** From the pods' Events and the records of their nodes, each counted once. Oldest first. */
export function evictionsOf(state: ClusterState, workload: Workload, removals: readonly PastRemoval[]): Eviction[] {
  const told = state.events.flatMap((event) => {
    const { kind, namespace, name, uid } = event.involvedObject;
    const pod = `${namespace}/${name}`;
    const isEviction = kind === "Pod" && ["Evicted", "Disrupted", "Rebalanced"].includes(event.reason ?? "");
    if (!isEviction || !namesPod(workload, pod)) return [];
    // Upstream says "Forceful Termination" whenever it did not choose the node by drift or consolidation.
    const stated = /^(?:Evicted pod|Deleted pod, [^:]*): (\w+)(?:,|$)/.exec(event.message ?? "")?.[1];
    return {
      pod,
      uid,
      at: lastSeen(event),
      cause: event.reason === "Rebalanced" ? "Rebalanced" : (stated ?? "Unknown"),
    };
  });
  const events = new Set(new Map(told.map((each) => [each.uid ?? each.pod, each])).values());
  const running = new Set(
    podsOf(state, workload).flatMap((it) => (isDeleting(it) ? [] : `${keyOf(it)} ${it.spec?.nodeName}`)),
  );

  const recorded = removals.flatMap((removal) =>
    (removal[workload.kind === "DaemonSet" ? "daemonPods" : "pods"] ?? [])
      // A record also lists the pods that its drain has yet to evict.
      .filter((pod) => namesPod(workload, pod) && (removal.goneAt || !running.has(`${pod} ${removal.node}`)))
      .map((pod): Eviction => {
        const [from, to] = [removedAt(removal) - SECOND, Date.parse(removal.goneAt ?? "") + SECOND || Infinity];
        const event = [...events].find((each) => each.pod === pod && each.at >= from && each.at <= to);
        if (event) events.delete(event);
        return { at: event?.at ?? removedAt(removal), cause: removal.cause, removal, isExact: event !== undefined };
      }),
  );
  return [...recorded, ...[...events].map(({ at, cause }) => ({ at, cause, isExact: true }))].sort(
    (a, b) => a.at - b.at,
  );
}

export function whyWorkload(world: World, workload: Workload, evictions: Eviction[]): Answer {
  const { state } = world;
  const pods = podsOf(state, workload).filter((pod) => !isDeleting(pod));
  const ready = pods.filter(isReady).length;
  const pending = pods.filter((pod) => findCondition(pod, "PodScheduled")?.reason === "Unschedulable");
  const later = pods.length > 0 ? consequences(world, workload, pods, evictions) : [];
  const waiting = {
    reason: "Pending",
    message: `${count(pending.length, "pod waits", "pods wait")}: ${whyWaiting(state, pending)}`,
  };
  const isAtRisk = later.some(({ reason }) => reason === "Next");
  return {
    ...workload,
    state:
      pods.length === 0
        ? "stopped"
        : ready === 0
          ? "down"
          : ready < pods.length
            ? "degraded"
            : isAtRisk
              ? "at-risk"
              : "running",
    evictions: evictions.length,
    reasons: [
      { reason: "Pods", message: `${ready} of ${pods.length} ready${describePlaces(placesOf(state, pods))}` },
      ...(pending.length > 0 ? [waiting] : []),
      ...crowding(world, pods),
      ...past(evictions),
      ...later,
    ],
  };
}

/** A Job cannot be down, and needs time in place of replicas. A DaemonSet's pods never move. */
function consequences(world: World, workload: Workload, pods: Pod[], evictions: Eviction[]): Reason[] {
  if (workload.kind === "DaemonSet")
    return [
      { reason: "PerNode", message: "each of its pods ends with its node, and keeps no node from being removed" },
    ];
  const isJob = workload.kind.endsWith("Job");
  return [
    ...(evictions.length > 0 && !isJob ? [outage(world, pods, evictions)] : []),
    ...nextMove(world, workload, pods),
    ...protections(world, pods, evictions, isJob).map((message) => ({ reason: "Protect", message })),
  ];
}

function placesOf(state: ClusterState, pods: Pod[]) {
  const names = pods.flatMap(({ spec }) => spec?.nodeName ?? []);
  const labels = names.map((name) => state.nodes.get(name)?.metadata.labels ?? {});
  return {
    nodes: new Set(names).size,
    zones: new Set(labels.flatMap((each) => each[Label.zone] ?? []).filter((zone) => zone !== NO_ZONE)).size,
    onSpot: labels.filter((each) => each[Label.capacityType] === "spot").length,
  };
}

const describePlaces = ({ nodes, zones, onSpot }: ReturnType<typeof placesOf>) =>
  (nodes > 0 ? `, on ${count(nodes, "node")}` : "") +
  (zones > 0 ? ` in ${count(zones, "zone")}` : "") +
  (onSpot > 0 ? `; ${onSpot} on spot` : "");

/** Where its replicas ask to be apart, and have fewer nodes or zones than they should. */
function crowding({ state, policy }: World, pods: Pod[]): Reason[] {
  const nodes = pods.flatMap(({ spec }) => state.nodes.get(spec?.nodeName ?? "") ?? []);
  return (pods[0] ? apartTermsOf(pods[0], () => ({}), policy) : []).flatMap(({ topologyKey }) => {
    const { size } = new Set(nodes.flatMap(({ metadata }) => metadata.labels?.[topologyKey] ?? []));
    if (size === 0 || size >= Math.min(nodes.length, ENOUGH_DOMAINS)) return [];
    const rule = state.isStandalone
      ? `a pod is moved only in its first ${JUST_STARTED_MS / MINUTE} minutes, and not past a PDB, a freeze or a NodePool's limits`
      : "no running pod is moved for that";
    const message = `its pods ask to be apart by ${topologyKey}, and ${nodes.length} share ${count(size, "value")}; ${rule}`;
    return [{ reason: "Together", message }];
  });
}

function past(evictions: Eviction[]): Reason[] {
  const [first, last] = [evictions[0], evictions.at(-1)];
  if (!first || !last) return [{ reason: "Evictions", message: "none by Karpenter is known" }];
  const causes = [...groupBy(evictions, ({ cause }) => cause)].sort(([, a], [, b]) => b.length - a.length);
  const shares = causes.map(([cause, { length }]) => `${length} ${cause}`).join(", ");
  const { node, changedBy } = last.removal ?? {};
  const why = last.removal && someOf(describeWhy([last.removal]), 2);
  const story = [last.cause, node && `, from ${node}`, why && `: ${why}`, changedBy && `, by ${changedBy}`];
  return [
    { reason: "Evictions", message: `${evictions.length} since ${timestamp(first.at)}: ${shares}` },
    { reason: "LastEviction", message: story.filter(Boolean).join(""), seenAt: timestamp(last.at) },
  ];
}

/** Nothing records how many pods were ready, so this rests on the ages and the number of the pods that it has now. */
function outage({ state, policy }: World, pods: Pod[], evictions: Eviction[]): Reason {
  const say = (message: string, estimate?: true) => ({ reason: "WhollyDown", message, estimate });
  const oldestAt = Math.min(
    ...pods.filter(isReady).map((pod) => Date.parse(pod.status?.startTime ?? "") || createdAt(pod)),
  );
  // Under a PDB the pods of one node are evicted in turn, which the node's record does not show.
  const hasPdb = pods.some((pod) => state.pdbsOf(pod).length > 0);
  const isInTurn = ({ isExact, cause }: Eviction) => hasPdb && !isExact && !/Spot|VmNotFound|Unhealthy/.test(cause);
  const open = evictions.filter(({ at }) => at < oldestAt + TOGETHER_MS);
  const bursts = open.map((first) => ({
    at: first.at,
    size: isInTurn(first) ? 1 : open.filter(({ at }) => at >= first.at && at < first.at + TOGETHER_MS).length,
  }));
  if (open.length === 0) return say("no: a pod that is ready now has run through all these evictions");
  const last = bursts.findLast(({ size }) => size >= pods.length);
  const unless = policy.surgeBeforeEvict ? " that no second pod was started first" : "";
  if (last && pods.length === 1) return say(`yes, each time${unless}, as it has one replica`, true);
  if (last) return say(`yes: at ${timestamp(last.at)}, ${last.size} pods were evicted together`, true);
  const most = bursts.reduce((most, { size }) => Math.max(most, size), 0);
  return say(`no: at most ${most} of ${pods.length} pods were evicted together`, true);
}

const ahead = memoized((world: World) => forecast(world));

function nextMove(world: World, { kind, name }: Workload, pods: Pod[]): Reason[] {
  const { state, now } = world;
  if (!state.knows("claims"))
    return [{ reason: "NotChecked", message: "what will move it next, as that takes rights in the whole cluster" }];
  const hosts = new Set(pods.map(({ spec }) => spec?.nodeName));
  const statuses = [...decide(world, []).nodes.values()].filter(
    ({ claim }) => claim.status?.nodeName && hosts.has(claim.status.nodeName),
  );
  if (statuses.length === 0) return [{ reason: "Staying", message: "none of its pods is on a node of Karpenter's" }];

  const timeline = ahead(world);
  const deletionOf = (node?: string) =>
    entriesOf(timeline, "deleted").find(({ claim }) => claim.status?.nodeName === node);
  const move = entriesOf(timeline, "evicted", "rebalanced", "forced", "lost").find(
    ({ pod }) => ownerNamed(kind, pod) === name,
  );
  if (move) {
    const node = move.pod.spec?.nodeName;
    const cause = deletionOf(node)?.cause ?? statuses.find(({ claim }) => claim.status?.nodeName === node)?.cause;
    const minutes = Math.ceil((move.at - now + 1) / MINUTE);
    const when = minutes <= 120 ? `in about ${count(minutes, "minute")}` : `at about ${timestamp(move.at)}`;
    const what = move.type === "rebalanced" ? "Rebalanced" : (cause ?? "A deletion");
    return [{ reason: "Next", message: `${what}: a pod is evicted from ${node} ${when}`, estimate: true }];
  }
  const surging = pods.find((pod) => surgeOf(state, pod, now))?.spec?.nodeName;
  const left = surging && deletionOf(surging);
  if (left) {
    const message = `${left.cause ?? "A deletion"}: its pod leaves ${surging} once a successor is Ready`;
    return [{ reason: "Surge", message, estimate: true }];
  }
  const blocked = statuses.find(({ phase, blockers }) => phase !== "staying" && blockers.length > 0);
  if (blocked) {
    const message = `${blocked.cause ?? "A deletion"}: ${nodeNameOf(blocked.claim)} is to be removed, and is blocked: ${blocked.blockers[0]?.message}`;
    return [{ reason: "Next", message }];
  }
  if (timeline.end === "effort") return [{ reason: "NotChecked", message: describeCutOff(timeline, now) }];
  const [due] = statuses.filter(({ at }) => at).sort((a, b) => (a.at ?? 0) - (b.at ?? 0));
  const until = due?.at ? ` before ${timestamp(due.at)} (${due.cause}, ${nodeNameOf(due.claim)})` : "";
  const unless = world.market === "unknown" ? ", but consolidation was not checked" : ", if the cluster stays as it is";
  return [{ reason: "Staying", message: `nothing moves it${until}${unless}` }];
}

/** Only what it lacks. */
function protections({ state, now }: World, pods: Pod[], evictions: Eviction[], isJob: boolean): string[] {
  const { nodes, zones, onSpot } = placesOf(state, pods);
  const pdbs = pods.flatMap((pod) => state.pdbsOf(pod));
  const surges = pods.some((pod) => surgeOf(state, pod, now));
  const closed = !surges && pdbs.find(neverAllowsEviction);
  const isGuarded = pods.every((pod) => isDoNotDisrupt(pod, now));
  const isSpread = pods.some(({ spec }) => spec?.topologySpreadConstraints || spec?.affinity?.podAntiAffinity);
  const has = (causes: RegExp) => evictions.some(({ cause }) => causes.test(cause));
  const ofReplicas = [
    pods.length === 1 &&
      !isGuarded &&
      `run a second replica${surges || pdbs.length > 0 ? "" : ", and add a PodDisruptionBudget"}`,
    pods.length > 1 && state.knows("pdbs") && pdbs.length === 0 && "add a PodDisruptionBudget with maxUnavailable: 1",
    closed && `loosen PDB ${keyOf(closed)}: it never allows an eviction, so its nodes stay until they are forced`,
    pods.length > 1 && !isSpread && (nodes === 1 || zones === 1) && "spread its pods with topologySpreadConstraints",
  ];
  return [
    ...(isJob ? [] : ofReplicas),
    (onSpot === pods.length || has(/Spot/)) &&
      `keep it off spot with the nodeSelector ${Label.capacityType}: on-demand`,
    !isGuarded &&
      (isJob || has(/Underutilized/)) &&
      `${isJob ? "to let it finish" : "to stop consolidation and rolls"}, annotate its pods with ${Annotation.doNotDisrupt}=true`,
  ].filter((advice) => typeof advice === "string");
}

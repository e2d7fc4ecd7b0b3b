import { parseDurationMs } from "../api/duration.ts";
import { Annotation } from "../api/names.ts";
import type { NodeClaim } from "../api/nodeclaim.ts";
import { isDeleting, type Node, type Pod } from "../api/objects.ts";
import { hasEnded, isDoNotDisrupt, isOwnedBy, isUndrainable } from "../api/pods.ts";
import { podRequests } from "../scheduling/requests.ts";
import { hardSpreadOf } from "../scheduling/topology-terms.ts";
import { SECOND } from "../util/clock.ts";
import { GIB } from "../util/units.ts";
import { hasBeenIllSince } from "./node-health.ts";
import { removalOf } from "./removal.ts";

const CRITICAL_CLASSES = ["system-cluster-critical", "system-node-critical"];
const DEFAULT_GRACE_SECONDS = 30;
/** As in the general-purpose VM sizes. */
const BYTES_PER_CORE = 4 * GIB;

export interface DrainPlan {
  /** Every pod that the node still has to be rid of. The drain is over when there is none. */
  remaining: Pod[];
  evict: Pod[];
  /** Out of time: deleted whatever their PDBs and annotations say. */
  force: { pod: Pod; gracePeriodSeconds: number }[];
  /** Marked do-not-disrupt, and holding up the drain. */
  held: Pod[];
}

/** When the drain of a deleted claim must have ended. */
export const drainDeadline = (claim: NodeClaim, node: Node | undefined): number | undefined =>
  earliest(firmDeadline(claim), node && repairDeadline(claim, node));

/** The deadline that holds whatever becomes of the node. The annotation, once it is there, has the last word. */
export function firmDeadline(claim: NodeClaim): number | undefined {
  const { annotations, deletionTimestamp = "" } = claim.metadata;
  const byGrace =
    Date.parse(deletionTimestamp) + (parseDurationMs(claim.spec.terminationGracePeriod ?? "") ?? Infinity);
  const removal = removalOf(claim);
  const byCause = removal?.cause === "Unhealthy" ? undefined : Date.parse(removal?.deadline ?? "");
  return Date.parse(annotations?.[Annotation.terminationDeadline] ?? "") || earliest(byGrace, byCause);
}

/** It ends with the illness: the pods of a node that has recovered are serving again, and their PDBs count. */
export function repairDeadline(claim: NodeClaim, node: Node): number | undefined {
  const removal = removalOf(claim);
  const first = removal?.cause === "Unhealthy" ? removal.deadline : undefined;
  const deadline = Date.parse(claim.metadata.annotations?.[Annotation.repairDeadline] ?? first ?? "");
  return deadline && hasBeenIllSince(node, deadline) ? deadline : undefined;
}

function earliest(...times: (number | undefined)[]): number | undefined {
  const time = Math.min(...times.map((each) => each || Infinity));
  return Number.isFinite(time) ? time : undefined;
}

/** The next step of draining a node. `deadline` is that of `drainDeadline`. */
export function planDrain(pods: readonly Pod[], now: number, deadline: number | undefined): DrainPlan {
  const remaining = pods.filter((pod) => !hasEnded(pod) && !isUndrainable(pod, now));
  const overdue = deadline === undefined ? [] : remaining.filter((pod) => wouldOutlast(pod, now, deadline));
  const gracePeriodSeconds = Math.max(Math.floor(((deadline ?? now) - now) / SECOND), 1);

  const tier = Math.min(...remaining.map(tierOf));
  const due = remaining.filter((pod) => tierOf(pod) === tier && !isDeleting(pod) && !overdue.includes(pod));
  return {
    remaining,
    evict: due.filter((pod) => !isDoNotDisrupt(pod, now)).sort(hardestFirst),
    force: overdue.map((pod) => ({ pod, gracePeriodSeconds })),
    held: due.filter((pod) => isDoNotDisrupt(pod, now)),
  };
}

/**
 * Successors are scheduled about in the order of eviction. A pod that may run anywhere must not take the last room in
 * the zone that another needs, nor a small pod the only gap that a large one fits.
 */
export const hardestFirst = (a: Pod, b: Pod): number => Number(isTied(b)) - Number(isTied(a)) || sizeOf(b) - sizeOf(a);

const isTied = (pod: Pod): boolean =>
  hardSpreadOf(pod).length > 0 ||
  Boolean(pod.spec?.affinity?.podAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.length) ||
  (pod.spec?.volumes?.some(({ persistentVolumeClaim }) => persistentVolumeClaim) ?? false);

function sizeOf(pod: Pod): number {
  const { cpu = 0, memory = 0 } = podRequests(pod);
  return Math.max(cpu, memory / BYTES_PER_CORE);
}

/** Workloads go before the DaemonSets that serve them, and both before critical pods. */
function tierOf(pod: Pod): number {
  const isCritical = CRITICAL_CLASSES.includes(pod.spec?.priorityClassName ?? "");
  return (isCritical ? 2 : 0) + (isOwnedBy(pod, "DaemonSet") ? 1 : 0);
}

/** Whether the pod must be deleted now, or again with less grace, to have ended by the deadline. */
function wouldOutlast(pod: Pod, now: number, deadline: number): boolean {
  const { deletionTimestamp, deletionGracePeriodSeconds = 0 } = pod.metadata;
  if (deletionTimestamp) return Date.parse(deletionTimestamp) > deadline && deletionGracePeriodSeconds > 1;
  // Past 2^53 it has been read as a bigint.
  return now + Number(pod.spec?.terminationGracePeriodSeconds ?? DEFAULT_GRACE_SECONDS) * SECOND >= deadline;
}

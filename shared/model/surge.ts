// Which single replicas get their successor before they leave a node.
//
// The Deployment is never written, so an autoscaler or a GitOps tool has nothing to undo. We annotate the pod template of
// its ReplicaSet. The Deployment controller then has no ReplicaSet that matches the Deployment, makes one, and rolls to it,
// whether we still run or not. Without the annotation both match, and it rolls back to the older one.

import * as z from "zod/mini";
import { isTrue } from "../api/conditions.ts";
import { Annotation, DISRUPTED_TAINT } from "../api/names.ts";
import type { Deployment, Pod, ReplicaSet } from "../api/objects.ts";
import { isDeleting, keyOf } from "../api/objects.ts";
import { isDoNotDisrupt, isPinnedByTemplate, ownerOf, toleratesDisruption } from "../api/pods.ts";
import type { ClusterState } from "./cluster-state.ts";

export interface Surge {
  pod: Pod;
  deployment: Deployment;
  replicaSet: ReplicaSet;
}

const YES_OR_NO = z.stringbool();
const SHARED_ACCESS_MODES = ["ReadWriteMany", "ReadOnlyMany"];

export const replicaSetKeyOf = ({ metadata }: Pod): string =>
  `${metadata.namespace}/${metadata.ownerReferences?.find(({ controller }) => controller)?.name}`;

export const surgeMarkOf = ({ spec }: Deployment | ReplicaSet): string | undefined =>
  spec?.template?.metadata?.annotations?.[Annotation.surgeStarted];

/** `kubectl rollout undo` can copy the annotation into the Deployment, and it then marks nothing. */
export const hasSurgeStarted = ({ deployment, replicaSet }: Omit<Surge, "pod">): boolean =>
  ![undefined, surgeMarkOf(deployment)].includes(surgeMarkOf(replicaSet));

function withOwners(state: ClusterState, pod: Pod): Surge | undefined {
  if (!state.maySurge) return undefined;
  const { kind, name } = ownerOf(pod);
  const [deployment, replicaSet] = [state.deployments.get(name), state.replicaSets.get(replicaSetKeyOf(pod))];
  return kind === "Deployment" && deployment && replicaSet ? { pod, deployment, replicaSet } : undefined;
}

const poolOfPod = (state: ClusterState, { spec }: Pod) => {
  const node = state.nodes.get(spec?.nodeName ?? "");
  return node && state.poolOf(node);
};

/** The Deployment's own value overrules its NodePool's. */
function hasOptedIn(state: ClusterState, { pod, deployment }: Surge): boolean {
  const own = [deployment, deployment.spec?.template, poolOfPod(state, pod)]
    .map((each) => each?.metadata?.annotations?.[Annotation.surge])
    .find((value) => value !== undefined);
  return own !== undefined && YES_OR_NO.safeParse(own).data === true;
}

/** Why a rolling update would not start a second pod on another node while the first still runs. */
function obstacleTo(state: ClusterState, { pod, deployment: { spec } }: Surge): string | undefined {
  const { maxSurge = "25%", maxUnavailable = "25%" } = spec?.strategy?.rollingUpdate ?? {};
  if ((spec?.replicas ?? 1) !== 1) return "its Deployment does not have exactly one replica";
  if (spec?.strategy?.type === "Recreate") return "its Deployment has the strategy Recreate";
  if (spec?.paused) return "its Deployment is paused";
  // Of one replica, Kubernetes rounds a percentage up for maxSurge and down for maxUnavailable.
  const unavailable = Number.parseInt(String(maxUnavailable), 10) / (typeof maxUnavailable === "string" ? 100 : 1);
  if (unavailable >= 1 || Number.parseInt(String(maxSurge), 10) === 0)
    return "its Deployment's rolling update stops the old pod first; set maxUnavailable to 0 and maxSurge to 1";
  for (const { persistentVolumeClaim } of pod.spec?.volumes ?? []) {
    const key = `${pod.metadata.namespace}/${persistentVolumeClaim?.claimName}`;
    const modes = state.volumeClaims.get(key)?.spec?.accessModes ?? [];
    if (persistentVolumeClaim && !modes.some((mode) => SHARED_ACCESS_MODES.includes(mode)))
      return `its PersistentVolumeClaim ${key} can be mounted on only one node`;
  }
  if (isPinnedByTemplate(pod)) return "its template has a nodeName";
  if (toleratesDisruption(pod)) return `it tolerates the taint ${DISRUPTED_TAINT.key}`;
  if (poolOfPod(state, pod)?.metadata.annotations?.[Annotation.rollOrder] === "old-first")
    return "its NodePool removes the old node first";
  if (!isTrue(pod, "Ready")) return "it is not Ready";
  // The old pod is deleted and not evicted, so its PDB is asked here: would it allow the eviction with one more pod?
  const pdbs = state.pdbsOf(pod);
  const short = pdbs.find(({ status }) => pdbs.length > 1 || !status || status.currentHealthy < status.desiredHealthy);
  return short && `one more pod would not satisfy PDB ${keyOf(short)}`;
}

/** Defined for a Ready pod that has opted in, whether or not its Deployment allows a surge now. */
export function wantedSurgeOf(state: ClusterState, pod: Pod, now: number): Surge | undefined {
  const surge = withOwners(state, pod);
  if (!surge || !isTrue(pod, "Ready") || isDeleting(pod) || isDoNotDisrupt(pod, now)) return undefined;
  return hasOptedIn(state, surge) ? surge : undefined;
}

/** Defined for a pod that is not to be evicted, as its Deployment removes it once its successor is Ready. */
export function surgeOf(state: ClusterState, pod: Pod, now: number): Surge | undefined {
  const surge = wantedSurgeOf(state, pod, now);
  return surge && (hasSurgeStarted(surge) || !obstacleTo(state, surge)) ? surge : undefined;
}

/** Its successor exists, and is the one that needs a node. */
export function hasSuccessor(state: ClusterState, pod: Pod): boolean {
  const surge = withOwners(state, pod);
  return surge !== undefined && hasSurgeStarted(surge);
}

/** For a single replica that has opted in and cannot surge: a clause to end a message with. Otherwise empty. */
export function whyNoSurge(state: ClusterState, pod: Pod): string {
  const surge = withOwners(state, pod);
  const obstacle = surge?.deployment.spec?.replicas === 1 && hasOptedIn(state, surge) && obstacleTo(state, surge);
  return obstacle ? `; pod ${keyOf(pod)} cannot surge, because ${obstacle}` : "";
}

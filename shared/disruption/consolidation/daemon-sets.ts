import { findCondition } from "../../api/conditions.ts";
import { keyOf, type Node, type Pod } from "../../api/objects.ts";
import { daemonSetKeyOf, type UnfitDaemonSet, unfitDaemonSets } from "../../scheduling/daemon-sets.ts";
import { NODE_NAME, termsOf } from "../../scheduling/node-affinity.ts";
import type { ClusterState } from "../../state/cluster-state.ts";
import { groupBy, memoized } from "../../util/collections.ts";

/** With a nominated node, it is making room for itself by preemption. */
const isRefused = (pod: Pod) =>
  !pod.spec?.nodeName &&
  findCondition(pod, "PodScheduled")?.reason === "Unschedulable" &&
  !pod.status?.nominatedNodeName;

/** The DaemonSet controller ties each of its pods to a node by affinity. */
const targetOf = ({ spec }: Pod) =>
  termsOf(spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution)[0]?.find(
    ({ key }) => key === NODE_NAME,
  )?.values?.[0];

const refusedByNode = memoized((pods: readonly Pod[]) => groupBy(pods.filter(isRefused), targetOf));

/** The DaemonSets that we find no room for on the Node, and whose pod kube-scheduler has refused there too. */
export function daemonSetsLackingRoom(state: ClusterState, node: Node): UnfitDaemonSet[] {
  const refused = refusedByNode(state.pods).get(node.metadata.name)?.map(daemonSetKeyOf);
  return refused ? unfitDaemonSets(state, node).filter(({ daemonSet }) => refused.includes(keyOf(daemonSet))) : [];
}

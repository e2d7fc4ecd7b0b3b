import { keyOf, type Node, type Pod } from "../../api/objects.ts";
import type { Blocker } from "../../model/blocker.ts";
import type { ClusterState } from "../../model/cluster-state.ts";
import { isUnschedulable } from "../../model/pods.ts";
import {
  daemonSetKeyOf,
  daemonsOn,
  overheadOf,
  type UnfitDaemonSet,
  unfitDaemonSets,
} from "../../scheduling/daemon-sets.ts";
import { targetOf } from "../../scheduling/node-affinity.ts";
import { describeShortfall } from "../../scheduling/requests.ts";
import type { PlannedClaim } from "../../scheduling/types.ts";
import { groupBy, memoized, sum } from "../../util/collections.ts";
import { dollars } from "../../util/words.ts";
import { roundedSaving } from "./cost.ts";
import type { Candidate } from "./types.ts";

const refusedByNode = memoized((pods: readonly Pod[]) => groupBy(pods.filter(isUnschedulable), targetOf));

/** The DaemonSets that we find no room for on the Node, and whose pod kube-scheduler has refused there too. */
export function daemonSetsLackingRoom(state: ClusterState, node: Node): UnfitDaemonSet[] {
  const refused = refusedByNode(state.unboundPods).get(node.metadata.name)?.map(daemonSetKeyOf);
  return refused ? unfitDaemonSets(state, node).filter(({ daemonSet }) => refused.includes(keyOf(daemonSet))) : [];
}

export const describeLack = (lacking: readonly UnfitDaemonSet[]): string =>
  lacking.map(({ daemonSet, message }) => `DaemonSet ${keyOf(daemonSet)} ${message}`).join("; ");

/** The next size of a series costs twice as much. A DaemonSet that needs more than that is likelier a mistake. */
const MOST_PRICE_RATIO = 2;

/** What speaks against buying these nodes to make room for DaemonSets. */
export function whyNotMakeRoom(
  state: ClusterState,
  { node, price }: Candidate,
  replacements: readonly PlannedClaim[],
): Blocker | undefined {
  if (replacements.length === 0) return undefined;
  // The scheduler has seen to cores and memory. Of other resources it reserves only what the pods ask for too.
  const { cpu: _cpu, memory: _memory, ...overhead } = overheadOf(daemonsOn(state, node));
  for (const { instanceType } of replacements) {
    const shortfall = describeShortfall(overhead, instanceType.allocatable);
    if (shortfall) {
      return { reason: "Unschedulable", message: `a new ${instanceType.name} would not help: it ${shortfall}` };
    }
  }
  const newPrice = roundedSaving(sum(replacements, ({ maxHourlyPrice = NaN }) => maxHourlyPrice));
  const most = roundedSaving(price * MOST_PRICE_RATIO);
  if (newPrice === undefined || most === undefined)
    return { reason: "UnknownPrice", message: "the price of making room is not known" };
  if (newPrice <= most) return undefined;
  const message = `nodes with room would cost ${dollars(newPrice)}, more than twice the present ${dollars(price)}`;
  return { reason: "Price", message };
}

import type { Pod } from "../api/objects.ts";
import { type ExistingNode, type ExistingNodes, existingNodes } from "./existing-nodes.ts";
import type { SchedulingRequest } from "./types.ts";

/** What one request takes out of the cluster. The state's own picture of the nodes is shared, and never changed. */
export interface Departures {
  nodes: ExistingNodes;
  /** Taken as gone by the caller. */
  removed: ReadonlySet<ExistingNode>;
  /** Leaving, and yet to count for topology. */
  lingering: ReadonlySet<ExistingNode>;
  /** The request's pods that are on a node now, with that node. */
  pods: ReadonlyMap<Pod, ExistingNode>;
}

export function departuresOf({ state, offerings, pods, without, lingering }: SchedulingRequest): Departures {
  const nodes = existingNodes(state, offerings);
  const lifted = new Map<Pod, ExistingNode>();
  for (const asked of pods) {
    const { metadata, spec, status } = asked;
    const node = nodes.byName.get(spec?.nodeName ?? status?.nominatedNodeName ?? "");
    const isSame = (pod: Pod) => pod.metadata.name === metadata.name && pod.metadata.namespace === metadata.namespace;
    const pod = node?.pods.includes(asked) ? asked : node?.pods.find(isSame);
    if (node && pod) lifted.set(pod, node);
  }
  const named = (names: Iterable<string> = []) => new Set([...names].flatMap((name) => nodes.byName.get(name) ?? []));
  return { nodes, removed: named(without), lingering: named(lingering), pods: lifted };
}

export const isGone = ({ removed, lingering }: Departures, node: ExistingNode): boolean =>
  (node.isLeaving && !lingering.has(node)) || removed.has(node);

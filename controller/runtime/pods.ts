import type { Node, Pod } from "../../shared/api/objects.ts";
import type { KubeClient } from "../../shared/kube/client.ts";

/** Pods are not cached: there are too many, and only those of a node that is about to go matter. */
export const podsOn = (kube: KubeClient, node: Node, signal: AbortSignal): Promise<Pod[]> =>
  kube.pods.list({ fieldSelector: `spec.nodeName=${node.metadata.name}`, signal });

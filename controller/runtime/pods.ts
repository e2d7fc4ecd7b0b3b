import type { Node, Pod } from "../../shared/api/objects.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { listPodsOn } from "../../shared/state/live.ts";

export const podsOn = (kube: KubeClient, node: Node, signal: AbortSignal): Promise<Pod[]> =>
  listPodsOn(kube, node.metadata.name, signal);

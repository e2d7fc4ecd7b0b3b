// kube-scheduler puts an evicted pod on the emptiest node, which is just the one that is to go next. A soft taint on
// such nodes sends the pod to one that stays, so that it moves once. It keeps no pod from running.

import pMap from "p-map";
import { CONSOLIDATION_TAINT } from "../../../shared/api/names.ts";
import type { Node } from "../../../shared/api/objects.ts";
import { isSameTaint } from "../../../shared/api/taints.ts";
import { isMarkedForLater } from "../../../shared/disruption/consolidation/candidates.ts";
import { ignoring, isNotFound } from "../../../shared/kube/errors.ts";
import type { ControllerContext } from "../../runtime/context.ts";

export async function markForLater(
  { kube, caches }: ControllerContext,
  nodes: readonly Node[],
  isLater: boolean,
  signal: AbortSignal,
) {
  const write = async ({ metadata }: Node) => {
    const node = caches.nodes.get(metadata.name);
    if (!node || isMarkedForLater(node) === isLater) return;
    const others = node.spec?.taints?.filter((taint) => !isSameTaint(taint, CONSOLIDATION_TAINT)) ?? [];
    const patch = { spec: { taints: isLater ? [...others, CONSOLIDATION_TAINT] : others } };
    const written = await kube.nodes.patchAsRead(node, patch, { signal }).catch(ignoring(isNotFound));
    if (written) caches.nodes.observe(written);
  };
  await pMap(nodes, write, { concurrency: 10 });
}

import { Finalizer } from "../../../shared/api/names.ts";
import { hasFinalizer, isDeleting, type Node } from "../../../shared/api/objects.ts";
import type { KubeClient } from "../../../shared/kube/client.ts";
import { ignoring, isNotFound } from "../../../shared/kube/errors.ts";

/** Removes a Node whose VM is gone. False if it had already been removed. */
export async function removeNode(kube: KubeClient, node: Node, signal: AbortSignal): Promise<boolean> {
  const { name, uid } = node.metadata;
  const released = await kube.nodes
    .setFinalizer(node, Finalizer.termination, false, { signal })
    .catch(ignoring(isNotFound));
  const deleted = await kube.nodes.delete(name, { uid, signal });
  return hasFinalizer(node, Finalizer.termination) ? released !== undefined : deleted && !isDeleting(node);
}

import { classNameOf } from "../../../shared/api/class-ref.ts";
import type { NodeClaim } from "../../../shared/api/nodeclaim.ts";
import type { NodeClass } from "../../../shared/api/nodeclass.ts";
import type { KubeClient } from "../../../shared/kube/client.ts";
import { ignoring, isForbidden } from "../../../shared/kube/errors.ts";
import { type MaintenanceWindow, readWindow } from "../../../shared/provider/images/window.ts";
import { CONTROLLER_LEASE } from "../../../shared/state/ownership.ts";
import { notFound } from "../../../shared/util/suggest.ts";

/** The named classes, or all of them. */
export async function readClasses(kube: KubeClient, names: readonly string[] = []): Promise<NodeClass[]> {
  const classes = new Map((await kube.classes.list()).map((nodeClass) => [nodeClass.metadata.name, nodeClass]));
  return [...new Set(names.length > 0 ? names : classes.keys())].map((name) => {
    const nodeClass = classes.get(name);
    if (!nodeClass) throw notFound("AKSNodeClass", name, [...classes.keys()]);
    return nodeClass;
  });
}

/** By class, the claims that have a VM and are not on their way out. */
export async function readNodes(kube: KubeClient): Promise<(nodeClass: NodeClass) => NodeClaim[]> {
  const byClass = new Map<string | undefined, NodeClaim[]>();
  for (const claim of await kube.claims.list({ pageSize: 0 })) {
    if (!claim.status?.imageID || claim.metadata.deletionTimestamp) continue;
    const name = classNameOf(claim.spec.nodeClassRef);
    if (!byClass.has(name)) byClass.set(name, []);
    byClass.get(name)?.push(claim);
  }
  return ({ metadata }) => byClass.get(metadata.name) ?? [];
}

/** The window lies in the namespace of the Karpenter that obeys it, which its Lease gives away. */
export async function findWindow(kube: KubeClient, mode: string, now: number): Promise<MaintenanceWindow> {
  const name = mode === "standalone" ? CONTROLLER_LEASE : "karpenter-leader-election";
  const leases = await kube.leases.list({ fieldSelector: `metadata.name=${name}` }).catch(ignoring(isForbidden));
  const [lease] = leases?.toSorted((a, b) => (b.spec?.renewTime ?? "").localeCompare(a.spec?.renewTime ?? "")) ?? [];
  const window = await readWindow(kube, lease?.metadata.namespace ?? "kube-system", now);
  const isGuess = !lease && window.state === "open" && window.start === undefined;
  return isGuess ? { state: "unknown", problem: "the Karpenter in charge shows none to this cluster" } : window;
}

import { isDeepStrictEqual } from "node:util";
import { classNameOf } from "../../shared/api/class-ref.ts";
import { Label } from "../../shared/api/names.ts";
import type { NodeClaim } from "../../shared/api/nodeclaim.ts";
import type { NodeClass } from "../../shared/api/nodeclass.ts";
import type { NodePool } from "../../shared/api/nodepool.ts";
import type { KubeObject, Node, VolumeAttachment } from "../../shared/api/objects.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { Informer, type InformerOptions } from "../../shared/kube/informer.ts";

export interface Caches {
  classes: Informer<NodeClass>;
  /** Indexed by `class`, `pool` and `providerID`. Holds only the claims of AKSNodeClasses in `class`. */
  claims: Informer<NodeClaim>;
  /** Indexed by `class`. */
  pools: Informer<NodePool>;
  /** Indexed by `providerID`. Of a Node's status it keeps only what `trimNode` names. */
  nodes: Informer<Node>;
  /** Indexed by `node`. */
  volumeAttachments: Informer<VolumeAttachment>;
}

export function createCaches(kube: KubeClient, options: Omit<InformerOptions<KubeObject>, "trim" | "indexes">): Caches {
  return {
    classes: new Informer(kube.classes, options),
    claims: new Informer(kube.claims, {
      ...options,
      indexes: {
        class: (claim) => classNameOf(claim.spec.nodeClassRef),
        pool: (claim) => claim.metadata.labels?.[Label.nodePool],
        providerID: (claim) => claim.status?.providerID,
      },
    }),
    pools: new Informer(kube.pools, {
      ...options,
      indexes: { class: (pool) => classNameOf(pool.spec.template.spec.nodeClassRef) },
    }),
    nodes: new Informer(kube.nodes, {
      ...options,
      indexes: { providerID: (node) => node.spec?.providerID },
      trim: trimNode,
    }),
    volumeAttachments: new Informer(kube.volumeAttachments, {
      ...options,
      indexes: { node: (attachment) => attachment.spec.nodeName },
    }),
  };
}

/** Most of a Node is its list of container images, and heartbeats. */
function trimNode({ metadata, spec, status }: Node): Node {
  const ready = status?.conditions?.filter(({ type }) => type === "Ready");
  const conditions = ready?.map(({ type, status }) => ({ type, status }));
  const nodeInfo = { kubeletVersion: status?.nodeInfo?.kubeletVersion } as NonNullable<Node["status"]>["nodeInfo"];
  return { metadata, spec, status: { conditions, nodeInfo, allocatable: status?.allocatable } };
}

/** The claim of that name, unless it is another provider's. */
export function claimOf(caches: Caches, name: string): NodeClaim | undefined {
  const claim = caches.claims.get(name);
  return claim && classNameOf(claim.spec.nodeClassRef) ? claim : undefined;
}

export const nodeOf = (caches: Caches, claim: NodeClaim): Node | undefined =>
  caches.nodes.byIndex("providerID", claim.status?.providerID)[0];

/** Calls back for each change of a claim or of its Node, heartbeats aside. */
export function watchClaims(caches: Caches, changed: (claim: NodeClaim) => void): void {
  caches.claims.onChange((claim, before) => changed((claim ?? before) as NodeClaim));
  caches.nodes.onChange((node, before) => {
    if (isDeepStrictEqual(withoutVersion(node), withoutVersion(before))) return;
    for (const claim of caches.claims.byIndex("providerID", (node ?? before)?.spec?.providerID)) changed(claim);
  });
}

const withoutVersion = (node?: Node) => node && { ...node, metadata: { ...node.metadata, resourceVersion: "" } };

export const classOfPool = (caches: Caches, pool: NodePool): NodeClass | undefined =>
  caches.classes.get(classNameOf(pool.spec.template.spec.nodeClassRef) ?? "");

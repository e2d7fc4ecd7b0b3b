import { classNameOf } from "../../shared/api/class-ref.ts";
import { Label } from "../../shared/api/names.ts";
import type { NodeClaim } from "../../shared/api/nodeclaim.ts";
import type { NodeClass } from "../../shared/api/nodeclass.ts";
import type { NodePool } from "../../shared/api/nodepool.ts";
import type { KubeObject, Node } from "../../shared/api/objects.ts";

/** What a cluster holds at one moment, or would hold after an edit. */
export interface Fleet {
  classes: Map<string, NodeClass>;
  pools: Map<string, NodePool>;
  claims: NodeClaim[];
  nodes: Map<string, Node>;
  /** False when we may not list Nodes. Those in `nodes` are then stand-ins. */
  sawNodes: boolean;
}

export const NODES_SKIPPED =
  "skipped the check of Nodes, as you may not list them: their readiness, kubelet versions and annotations are unknown";

export function fleetOf(lists: {
  classes: NodeClass[];
  pools: NodePool[];
  claims: NodeClaim[];
  nodes: Node[] | undefined;
}): Fleet {
  const { classes, pools, claims, nodes } = lists;
  return {
    classes: byName(sorted(classes)),
    pools: byName(sorted(pools)),
    claims: sorted(claims),
    nodes: byName(nodes ?? claims.flatMap(standIn)),
    sawNodes: nodes !== undefined,
  };
}

export const poolNameOf = (claim: NodeClaim): string | undefined => claim.metadata.labels?.[Label.nodePool];

export const poolOf = (fleet: Fleet, claim: NodeClaim): NodePool | undefined =>
  fleet.pools.get(poolNameOf(claim) ?? "");

export const nodeOf = (fleet: Fleet, claim: NodeClaim): Node | undefined =>
  fleet.nodes.get(claim.status?.nodeName ?? "");

export const classNameOfPool = (pool: NodePool): string | undefined =>
  classNameOf(pool.spec.template.spec.nodeClassRef);

/** The class that a claim is held against: the one that its pool names now. */
export function classNameFor(fleet: Fleet, claim: NodeClaim): string | undefined {
  const pool = poolOf(fleet, claim);
  return pool ? classNameOfPool(pool) : classNameOf(claim.spec.nodeClassRef);
}

/** All that `driftCauses` needs to know about a claim. */
export const surroundings = (fleet: Fleet, claim: NodeClaim) => ({
  claim,
  pool: poolOf(fleet, claim),
  nodeClass: fleet.classes.get(classNameFor(fleet, claim) ?? ""),
  node: nodeOf(fleet, claim),
});

export function groupBy<Item, Key>(items: Iterable<Item>, keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}

const sorted = <T extends KubeObject>(objects: T[]) =>
  objects.toSorted((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1));

const byName = <T extends KubeObject>(objects: T[]) => new Map(objects.map((object) => [object.metadata.name, object]));

/** A Ready Node with nothing else to say. */
function standIn({ status }: NodeClaim): Node[] {
  const conditions = [{ type: "Ready", status: "True" }];
  return status?.nodeName ? [{ metadata: { name: status.nodeName }, status: { conditions } }] : [];
}

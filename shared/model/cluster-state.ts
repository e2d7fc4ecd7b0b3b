import { isTrue } from "../api/conditions.ts";
import { Annotation, classNameOf, Label } from "../api/names.ts";
import { isHealthy } from "../api/node-health.ts";
import type { Draft } from "../api/objects.ts";
import {
  isDeleting,
  type KubeObject,
  keyOf,
  type Node,
  type NodeClaim,
  type NodeClass,
  type NodePool,
  type Pod,
  type PodDisruptionBudget,
} from "../api/objects.ts";
import { isBufferPod } from "../api/pods.ts";
import { groupBy, memoized } from "../util/collections.ts";
import type { Kind, Lists, ObjectOf } from "./kinds.ts";
import { indexPdbs } from "./pdbs.ts";
import type { Published } from "./world.ts";

export interface Ownership {
  mode: "standalone" | "companion";
  /** What shows it, as a clause that can follow "because". */
  reason: string;
  /** The sign of another Karpenter, when one was seen and not merely assumed. */
  other?: string;
  /** Set when our controller has left its Lease behind and no other Karpenter was seen. Perhaps nothing is running. */
  isStopped?: boolean;
  /** Set when the cluster does not serve Karpenter's kinds, which then read as empty. */
  isAbsent?: boolean;
  /** In standalone, unless the controller is of a release that published nothing. */
  published?: Published;
}

/** For an answer that takes it for granted that some Karpenter is at work. */
export const stoppedWarnings = ({ isStopped }: Ownership): string[] =>
  isStopped
    ? [
        "our controller has stopped and no other Karpenter shows itself, so no node may be launched or removed; see doctor karpenter",
      ]
    : [];

export const poolNameOf = (object: KubeObject): string | undefined => object.metadata.labels?.[Label.nodePool];

/** For people, a node has its Node's name. Without one, the kind shows that the name is another. */
export const nodeNameOf = ({ metadata, status }: NodeClaim): string => status?.nodeName ?? `nodeclaim/${metadata.name}`;

export const classNameOfPool = (pool: NodePool): string | undefined =>
  classNameOf(pool.spec.template.spec.nodeClassRef);

/** The names of the claims that this one was launched to replace. */
export const replacedBy = ({ metadata }: NodeClaim): string[] =>
  metadata.annotations?.[Annotation.replaces]?.split(",").filter((name) => name !== metadata.name) ?? [];

// Each join is made when first asked for, and belongs to its list: states that share a list share its joins.
const NONE: readonly never[] = [];
const sorted = memoized((list: readonly KubeObject[]) =>
  list.toSorted((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1)),
) as <T extends KubeObject>(list: readonly T[]) => readonly T[];
const byKey = memoized((list: readonly KubeObject[]) => new Map(list.map((each) => [keyOf(each), each]))) as <
  T extends KubeObject,
>(
  list: readonly T[],
) => ReadonlyMap<string, T>;
const nodesByProviderId = memoized((nodes: readonly Node[]) => groupBy(nodes, (node) => node.spec?.providerID));
const claimsByProviderId = memoized((claims: readonly NodeClaim[]) => groupBy(claims, (it) => it.status?.providerID));
const claimsByPool = memoized((claims: readonly NodeClaim[]) => groupBy(claims, poolNameOf));
/** By its first pod. A node that keeps its pods from one state to the next keeps the list, and all that is derived from it. */
const earlierLists = new WeakMap<Pod, Pod[]>();
const podsByNode = memoized((pods: readonly Pod[]) => {
  const lists = groupBy(pods, (pod) => pod.spec?.nodeName || undefined);
  for (const [name, list] of lists) {
    const earlier = earlierLists.get(list[0] as Pod);
    if (earlier?.length === list.length && earlier.every((pod, at) => pod === list[at])) lists.set(name, earlier);
    else earlierLists.set(list[0] as Pod, list);
  }
  return lists;
});
const attachmentsByNode = memoized((all: readonly ObjectOf<"volumeAttachments">[]) =>
  groupBy(all, ({ spec }) => spec.nodeName),
);
const pdbIndex = memoized(indexPdbs);
const beingReplaced = memoized(
  (claims: readonly NodeClaim[]) => new Set(claims.filter((claim) => !isDeleting(claim)).flatMap(replacedBy)),
);

/**
 * A cluster at one moment, or as it would be after a change. It never changes. Maps are by name, or by
 * `namespace/name`. A kind that is unknown reads as empty, so ask `knows` before concluding that there is none.
 */
export class ClusterState {
  constructor(
    readonly lists: Lists,
    readonly ownership: Ownership,
  ) {}

  knows(kind: Kind): boolean {
    return this.lists[kind] !== undefined;
  }

  /** The same cluster with other objects of some kinds. */
  with(lists: Lists): ClusterState {
    return new ClusterState({ ...this.lists, ...lists }, this.ownership);
  }

  get isStandalone(): boolean {
    return this.ownership.mode === "standalone";
  }

  /** Whether the controller in charge has the setting, and what a surge rests on is known. */
  get maySurge(): boolean {
    const isAllowed = this.ownership.published?.policy.surgeBeforeEvict === true;
    return isAllowed && this.knows("deployments") && this.knows("replicaSets");
  }

  get classes(): ReadonlyMap<string, NodeClass> {
    return byKey(sorted(this.#list("classes")));
  }

  get pools(): ReadonlyMap<string, NodePool> {
    return byKey(sorted(this.#list("pools")));
  }

  get claims(): readonly NodeClaim[] {
    return sorted(this.#list("claims"));
  }

  get overlays() {
    return sorted(this.#list("overlays"));
  }

  get nodes(): ReadonlyMap<string, Node> {
    return byKey(sorted(this.#list("nodes")));
  }

  /** Those that have not ended, bound or not. */
  get pods(): readonly Pod[] {
    return this.#list("pods");
  }

  get daemonSets() {
    return sorted(this.#list("daemonSets"));
  }

  get pdbs() {
    return this.#list("pdbs");
  }

  get events() {
    return this.#list("events");
  }

  get namespaces() {
    return byKey(this.#list("namespaces"));
  }

  get volumeClaims() {
    return byKey(this.#list("volumeClaims"));
  }

  get volumes() {
    return byKey(this.#list("volumes"));
  }

  get storageClasses() {
    return byKey(this.#list("storageClasses"));
  }

  get csiNodes() {
    return byKey(this.#list("csiNodes"));
  }

  get buffers() {
    return sorted(this.#list("buffers"));
  }

  get podTemplates() {
    return byKey(this.#list("podTemplates"));
  }

  get deployments() {
    return byKey(this.#list("deployments"));
  }

  get replicaSets() {
    return byKey(this.#list("replicaSets"));
  }

  get statefulSets() {
    return byKey(this.#list("statefulSets"));
  }

  /** Those that a Karpenter once registered and whose claim is lost, as after a partial restore. */
  get unclaimedNodes(): Node[] {
    const isRegistered = ({ metadata: { labels = {} } }: Node) => labels[Label.registered] && labels[Label.nodeClass];
    return [...this.nodes.values()].filter((node) => isRegistered(node) && !isDeleting(node) && !this.claimOf(node));
  }

  claim(name: string): NodeClaim | undefined {
    return byKey(this.claims).get(name);
  }

  poolOf(object: NodeClaim | Node): NodePool | undefined {
    return this.pools.get(poolNameOf(object) ?? "");
  }

  /** A claim is held against the class that its pool names now, which need not be the one that it was built from. */
  classNameOf(object: NodeClaim | NodePool): string | undefined {
    if (isPool(object)) return classNameOfPool(object);
    const pool = this.poolOf(object);
    return pool ? classNameOfPool(pool) : classNameOf(object.spec.nodeClassRef);
  }

  classOf(object: NodeClaim | NodePool): NodeClass | undefined {
    return this.classes.get(this.classNameOf(object) ?? "");
  }

  /** Those being deleted included. */
  claimsOf(pool: NodePool): readonly NodeClaim[] {
    return claimsByPool(this.claims).get(pool.metadata.name) ?? NONE;
  }

  /** By provider ID, as a name can pass from one machine to another. */
  nodeOf({ status }: NodeClaim): Node | undefined {
    return status?.providerID ? nodesByProviderId(this.#list("nodes")).get(status.providerID)?.[0] : undefined;
  }

  claimOf({ spec }: Node): NodeClaim | undefined {
    return spec?.providerID ? claimsByProviderId(this.claims).get(spec.providerID)?.[0] : undefined;
  }

  podsOn(object: NodeClaim | Node | undefined): readonly Pod[] {
    const name = this.#nodeNameOf(object);
    return (name && podsByNode(this.pods).get(name)) || NONE;
  }

  get unboundPods(): readonly Pod[] {
    return podsByNode(this.pods).get(undefined) ?? NONE;
  }

  attachmentsOn(object: NodeClaim | Node) {
    return attachmentsByNode(this.#list("volumeAttachments")).get(this.#nodeNameOf(object) ?? "") ?? NONE;
  }

  pdbsOf(pod: Pod): readonly PodDisruptionBudget[] {
    return isBufferPod(pod) ? NONE : pdbIndex(this.pdbs)(pod);
  }

  /** The Node's label comes first and the claim's condition second, so either is enough. */
  isInitialized(claim: NodeClaim): boolean {
    return isTrue(claim, "Initialized") || this.nodeOf(claim)?.metadata.labels?.[Label.initialized] === "true";
  }

  /** Initialized, and its Node is healthy as far as that is known. */
  isWorking(claim: NodeClaim): boolean {
    return this.isInitialized(claim) && (!this.knows("nodes") || isHealthy(this.nodeOf(claim)));
  }

  /** Being deleted, or chosen for a disruption: its pods need another place, and it is none for others. */
  isLeaving(object: NodeClaim | Node): boolean {
    const [claim, node] = isClaim(object) ? [object, this.nodeOf(object)] : [this.claimOf(object), object];
    if (node && isDeleting(node)) return true;
    if (!claim) return false;
    if (isDeleting(claim) || isTrue(claim, "InstanceTerminating") || isTrue(claim, "DisruptionReason")) return true;
    // Another Karpenter does not finish a roll that we began.
    return !this.ownership.other && beingReplaced(this.claims).has(claim.metadata.name);
  }

  #nodeNameOf(object: NodeClaim | Node | undefined): string | undefined {
    if (!object || !isClaim(object)) return object?.metadata.name;
    return this.nodeOf(object)?.metadata.name ?? object.status?.nodeName;
  }

  #list<K extends Kind>(kind: K): readonly ObjectOf<K>[] {
    return this.lists[kind] ?? NONE;
  }
}

const isPool = (object: NodeClaim | NodePool): object is NodePool => "template" in object.spec;
export const isClaim = (object: NodeClaim | Node): object is NodeClaim => "nodeClassRef" in (object.spec ?? {});

/** For a NodeClaim or a Node. The Node of an agent pool has only AKS's own label. */
export const isSpot = ({ metadata: { labels = {} } }: Draft<KubeObject>): boolean =>
  labels[Label.capacityType] === "spot" || labels[Label.scaleSetPriority] === "spot";

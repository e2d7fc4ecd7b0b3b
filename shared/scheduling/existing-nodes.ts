// The cluster's Nodes and starting claims as kube-scheduler sees them, or will. All of it is worked out once for a state.

import { Label } from "../api/names.ts";
import type { Node, NodeClaim, Pod } from "../api/objects.ts";
import { requirementsOf } from "../api/requirements.ts";
import { CORDON_TAINT, isCiliumTaint, isOutdatedTaint, isUnregisteredTaint, type NodeTaint } from "../api/taints.ts";
import { type ClusterState, poolNameOf } from "../model/cluster-state.ts";
import type { Offerings } from "../model/prices.ts";
import { sizesFor } from "../model/prices.ts";
import { offeringLabels, requiredLabels } from "../provider/instance-types/labels.ts";
import { groupBy, memoized } from "../util/collections.ts";
import { ownValue } from "../util/json.ts";
import { AZURE_DISK_DRIVER, amountsOf, correctionsOf } from "./allocatable.ts";
import { type Daemon, daemonSetKeyOf, daemonsOf, overheadOf, runsOn } from "./daemon-sets.ts";
import { DISK_ZONE, futureLabels, labelOrAlias } from "./future-labels.ts";
import { type HostPort, hostPortsOf } from "./host-ports.ts";
import type { NodeView } from "./node-affinity.ts";
import { expectedOffering } from "./prices.ts";
import { type Amounts, addTo, attachmentsOf, isAttachments, podRequests, subtractFrom } from "./requests.ts";
import type { ExistingDestination } from "./types.ts";
import { attachmentCounts, volumesOf } from "./volumes.ts";

/** Where pods can run: a Node, a starting claim, or a node that could be bought. */
export interface Host extends NodeView {
  /** What is left once every DaemonSet has its pod there. */
  readonly free: Amounts;
  /** Those that are taken, DaemonSets' included. */
  readonly ports: readonly HostPort[];
  /** The DaemonSets whose pod is yet to come. */
  readonly daemons: readonly Daemon[];
}

const preemptors = memoized((unbound: readonly Pod[]) => groupBy(unbound, ({ status }) => status?.nominatedNodeName));

/** What a Node's pods take. */
const loadOf = memoized((pods: readonly Pod[]) => ({
  requests: pods.reduce<Record<string, number>>((total, pod) => addTo(total, podRequests(pod)), {}),
  ports: pods.flatMap(({ spec }) => hostPortsOf(spec)),
  daemonSets: new Set(pods.map(daemonSetKeyOf)),
  withVolumes: pods.filter(({ spec }) => spec?.volumes),
}));

export class ExistingNode implements Host {
  readonly name: string;
  readonly taints: readonly NodeTaint[];
  readonly destination: ExistingDestination;
  readonly isLeaving: boolean;
  readonly #labels: Record<string, string> | undefined;
  #contents: Pick<Host, "free" | "ports" | "daemons"> | undefined;

  constructor(
    private readonly state: ClusterState,
    private readonly offerings: Offerings,
    readonly node: Node | undefined,
    readonly claim: NodeClaim | undefined,
  ) {
    const taints = node?.spec?.taints ?? [];
    const starting = claim && (!node || !state.isInitialized(claim)) ? claim : undefined;
    // A starting node sheds all but its claim's taints. Some can come even after it is initialized.
    const lasting = starting
      ? (starting.spec.taints ?? [])
      : claim
        ? taints.filter((it) => !isCiliumTaint(it) && !isOutdatedTaint(node, it))
        : taints;
    this.name = (node ?? claim)?.metadata.name ?? "";
    this.taints = node?.spec?.unschedulable ? [...lasting, CORDON_TAINT] : lasting;
    const object = claim ?? node;
    this.isLeaving = object !== undefined && state.isLeaving(object);
    this.#labels = starting ? this.#expectedLabels(starting) : node?.metadata.labels;
    const isStarting = starting !== undefined || lasting.length < taints.length;
    this.destination = { kind: "existing", name: this.name, node, claim, isStarting };
  }

  label(key: string): string | undefined {
    const value = ownValue(this.#labels, key);
    // The disk driver labels a Node only once its own pod runs there.
    const mayCome = this.destination.isStarting || (this.claim && key === DISK_ZONE);
    return value ?? (mayCome ? labelOrAlias(key, (alias) => ownValue(this.#labels, alias)) : undefined);
  }

  /** Those that are bound to it, and those that are making room for themselves there by preemption. */
  get pods(): readonly Pod[] {
    const bound = this.state.podsOn(this.node);
    const coming = preemptors(this.state.unboundPods).get(this.name);
    return coming ? [...bound, ...coming] : bound;
  }

  get free() {
    return this.#measure().free;
  }

  get ports() {
    return this.#measure().ports;
  }

  get daemons() {
    return this.#measure().daemons;
  }

  #measure() {
    if (this.#contents) return this.#contents;
    const { state, claim, pods } = this;
    const unknownKeys = claim && !this.node ? futureLabels(state, claim.spec.nodeClassRef.name).unknownKeys : [];
    const load = loadOf(pods);
    const daemons = daemonsOf(state).filter(
      (daemon) => !load.daemonSets.has(daemon.key) && runsOn(daemon, this, unknownKeys),
    );
    const used = addTo(
      { ...overheadOf(daemons), ...attachmentCounts(load.withVolumes.flatMap((pod) => volumesOf(state, pod))) },
      load.requests,
    );
    const ports = [...daemons.flatMap(({ ports }) => ports), ...load.ports];
    this.#contents = { free: subtractFrom(this.#allocatable(), used), ports, daemons };
    return this.#contents;
  }

  #allocatable(): Record<string, number> {
    const { state, node, claim } = this;
    const allocatable = { ...amountsOf(node?.status?.allocatable ?? {}) };
    const drivers = state.csiNodes.get(this.name)?.spec.drivers ?? [];
    // GPUs and disk slots are advertised only some time after the Node.
    const isComplete =
      !this.destination.isStarting &&
      drivers.some((it) => it.name === AZURE_DISK_DRIVER && it.allocatable?.count !== undefined);
    for (const [resource, amount] of Object.entries(claim && !isComplete ? this.#expectedAllocatable(claim) : {})) {
      if (this.destination.isStarting || isAttachments(resource)) allocatable[resource] ||= amount;
    }
    for (const { name, allocatable: limit } of drivers) {
      if (limit?.count !== undefined) allocatable[attachmentsOf(name)] = limit.count;
    }
    return allocatable;
  }

  #expectedAllocatable(claim: NodeClaim): Amounts {
    const { name } = claim.spec.nodeClassRef;
    const [instanceTypes, expected] = [
      sizesFor(this.offerings, name, poolNameOf(claim)),
      expectedOffering(this.offerings, claim),
    ];
    if (instanceTypes && expected)
      return correctionsOf(this.state, name, instanceTypes).allocatableOf(expected.instanceType);
    return amountsOf(claim.status?.allocatable ?? claim.spec.resources?.requests ?? {});
  }

  #expectedLabels(claim: NodeClaim): Record<string, string> {
    const expected = expectedOffering(this.offerings, claim);
    const { labels } = futureLabels(this.state, claim.spec.nodeClassRef.name);
    return {
      [Label.hostname]: this.name,
      ...labels,
      ...requiredLabels(requirementsOf(claim.spec.requirements)),
      ...(expected && { ...expected.instanceType.labels, ...offeringLabels(expected.offering, expected.ultraSsd) }),
      ...claim.metadata.labels,
      ...this.node?.metadata.labels,
    };
  }
}

export interface ExistingNodes {
  state: ClusterState;
  /** Those that are ready come first, as kube-scheduler will not wait for the others. */
  all: readonly ExistingNode[];
  starting: readonly ExistingNode[];
  /** By the Node's name, and by the claim's. */
  byName: ReadonlyMap<string, ExistingNode>;
}

const known = new WeakMap<ClusterState, { offerings: Offerings; nodes: ExistingNodes }>();

const isSame = (a: Offerings, b: Offerings) =>
  a.size === b.size && [...a].every(([name, list]) => b.get(name) === list);

export function existingNodes(state: ClusterState, offerings: Offerings): ExistingNodes {
  const last = known.get(state);
  if (last && isSame(last.offerings, offerings)) return last.nodes;

  // A claim that has lost its Node is no starting one.
  const isAwaited = (claim: NodeClaim) => !state.nodeOf(claim) && !state.isInitialized(claim);
  const awaited = state.claims.filter(isAwaited);
  // A Node can join before its claim has a provider ID. It must not count as a second domain beside that claim.
  const awaitingPools = new Set(awaited.map(poolNameOf));
  const isTwin = (node: Node) =>
    node.spec?.taints?.some(isUnregisteredTaint) && !state.claimOf(node) && awaitingPools.has(poolNameOf(node));
  const all = [
    ...[...state.nodes.values()]
      .filter((node) => !isTwin(node))
      .map((node) => new ExistingNode(state, offerings, node, state.claimOf(node))),
    ...awaited.map((claim) => new ExistingNode(state, offerings, undefined, claim)),
  ].sort((a, b) => Number(a.destination.isStarting) - Number(b.destination.isStarting));
  const byName = new Map<string, ExistingNode>();
  for (const each of all) if (each.claim) byName.set(each.claim.metadata.name, each);
  for (const each of all) byName.set(each.name, each);

  const nodes = { state, all, starting: all.filter(({ destination }) => destination.isStarting), byName };
  known.set(state, { offerings: new Map(offerings), nodes });
  return nodes;
}

/** For a question to which the offerings make no difference. */
export const knownNodes = (state: ClusterState): ExistingNodes =>
  known.get(state)?.nodes ?? existingNodes(state, new Map());

/** What a Node has left for more pods, once every DaemonSet has its pod there. */
export function freeResources(state: ClusterState, node: Node): Amounts {
  const { byName } = knownNodes(state);
  return byName.get(node.metadata.name)?.free ?? {};
}

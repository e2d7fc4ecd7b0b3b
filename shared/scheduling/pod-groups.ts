// Pods that no filter can tell apart are matched once and placed many at a time.

import { LRUCache } from "lru-cache";
import { Label } from "../api/names.ts";
import { isDeleting, keyOf, type Pod } from "../api/objects.ts";
import { namespaceOf } from "../api/pods.ts";
import { GIB } from "../api/quantity.ts";
import { blockingTaint, type Toleration } from "../api/taints.ts";
import type { ClusterState } from "../model/cluster-state.ts";
import { getOrCreate, groupBy, memoized } from "../util/collections.ts";
import { jsonOf, stringifyJson } from "../util/json.ts";
import { AZURE_DISK_DRIVER } from "./allocatable.ts";
import { boundPodsOf, type CarriedTerm } from "./bound-pods.ts";
import { whyTooComplex } from "./constraint-limits.ts";
import { type Departures, isGone } from "./departures.ts";
import { type HostPort, hostPortsOf } from "./host-ports.ts";
import {
  meets,
  metBy,
  type NodeView,
  type Preference,
  preferredTerms,
  requiredTerms,
  type Terms,
} from "./node-affinity.ts";
import { type Amounts, addTo, specRequests } from "./requests.ts";
import {
  type AffinityTerm,
  apartTermsOf,
  SelectorIndex,
  type TopologyTerms,
  termId,
  tiedKeys,
  topologyTermsOf,
} from "./topology-terms.ts";
import type { SchedulingOptions, UnschedulablePod } from "./types.ts";
import { attachmentCounts, type PodFault, type PodVolume, volumesOf } from "./volumes.ts";

/** What a pod asks of a node's labels and taints. */
export interface NodeFilter {
  /** Equal for equal filters. */
  id: string;
  terms: Terms;
  /** One for each volume that only some nodes can reach. */
  volumeTerms: readonly Terms[];
  tolerations: readonly Toleration[];
  preferred: readonly Preference[];
}

/** A volume that other pods mount too. It is attached to a node once, however many of them are there. */
export interface SharedVolume extends PodVolume {
  /** A `ReadWriteOnce` disk. kube-scheduler would put its pods on several nodes, but they could start on only one. */
  isOnOneNode: boolean;
}

export interface PodGroup {
  readonly pods: Pod[];
  readonly priority: number;
  readonly requests: Amounts;
  /** The requests, and the volumes to attach. */
  readonly demand: Amounts;
  readonly ports: readonly HostPort[];
  readonly filter: NodeFilter;
  readonly terms: TopologyTerms;
  readonly apart: readonly AffinityTerm[];
  /** The preferred node affinity that their present nodes meet. */
  readonly metPreferences: readonly Preference[];
  readonly sharedVolumes: readonly SharedVolume[];
  /** The IDs of the selectors that select these pods, of all in the groups' terms. */
  readonly selectedBy: ReadonlySet<string>;
  /** The anti-affinity terms of bound pods that select these. */
  readonly repelledBy: readonly CarriedTerm[];
}

export type PodCount = [group: PodGroup, count: number];

/** What the pods take of one node. */
export function demandTogether(pods: readonly PodCount[]): Amounts {
  const [only] = pods;
  if (pods.length === 1 && only?.[1] === 1) return only[0].demand;
  const demand = { ...attachmentCounts(pods.flatMap(([group]) => group.sharedVolumes)) };
  for (const [group, count] of pods)
    addTo(addTo(demand, group.demand, count), attachmentCounts(group.sharedVolumes), -count);
  return demand;
}

export const accepts = ({ terms, volumeTerms, tolerations }: NodeFilter, node: NodeView): boolean =>
  meets(node, terms) && volumeTerms.every((each) => meets(node, each)) && !blockingTaint(tolerations, node.taints);

let lastId = 0;
const identityOf = memoized((_: object) => ++lastId);

/** Equal for pods that share their parts, as the replicas in a state do. It spares reading each of them. */
const replicaKey = memoized(({ metadata, spec }: Pod): string => {
  const parts = [spec?.containers, spec?.initContainers, spec?.overhead, spec?.resources, spec?.nodeSelector];
  const more = [spec?.affinity, spec?.tolerations, spec?.topologySpreadConstraints, metadata.labels];
  const identities = [...parts, ...more].map((part) => part && identityOf(part));
  return [...identities, metadata.namespace, spec?.priority, spec?.hostNetwork].join();
});

const reachOf = (volumes: readonly PodVolume[]): string =>
  volumes.map(({ driver, terms }) => `${driver}${jsonOf(terms)}`).join();

type Replicas = Omit<PodGroup, "selectedBy" | "repelledBy"> & { sample: Pod; id: string };

/** What a pod's spec tells. `id` is equal for equal ones. */
type Shape = Omit<Replicas, keyof Situation | "sample" | "pods">;

/** By `replicaKey`. Pass after pass asks about the same workloads. */
const shapes = new LRUCache<string, Shape>({ max: 2000 });

/** What a pod's spec alone does not tell. */
type Situation = Pick<PodGroup, "metPreferences" | "sharedVolumes">;

const ORDINARY: Situation = { metPreferences: [], sharedVolumes: [] };

const situationKey = ({ metPreferences, sharedVolumes }: Situation): string =>
  metPreferences.length + sharedVolumes.length > 0
    ? JSON.stringify([metPreferences, sharedVolumes.map(({ key }) => key)])
    : "";

function situationFinder(
  pods: ReadonlyMap<Pod, readonly PodVolume[]>,
  departures: Departures,
  options: SchedulingOptions,
) {
  const { state, byName } = departures.nodes;
  const mounts = groupBy([...pods.values()].flat(), ({ key }) => key);
  const isShared = ({ key }: PodVolume) =>
    (mounts.get(key)?.length ?? 0) > 1 ||
    boundPodsOf(departures.nodes)
      .mounting(key)
      .some(({ pod }) => !departures.pods.has(pod) && !isDeleting(pod));
  return (pod: Pod, volumes: readonly PodVolume[]): Situation => {
    const node = pod.spec?.affinity && options.preferencePolicy !== "Ignore" && byName.get(pod.spec.nodeName ?? "");
    if (!node && volumes.length === 0) return ORDINARY;
    return {
      metPreferences: node ? metBy(node, preferredTerms(pod.spec)) : [],
      sharedVolumes: volumes.filter(isShared).map((volume) => ({ ...volume, isOnOneNode: isOnOneNode(state, volume) })),
    };
  };
}

/** Azure Files and the like are not attached, and work on any number of nodes whatever their access mode. */
export const isOnOneNode = (state: ClusterState, { key, driver }: PodVolume): boolean =>
  driver === AZURE_DISK_DRIVER &&
  !state.volumeClaims.get(key)?.spec?.accessModes?.some((mode) => mode.endsWith("Many"));

function describe(pod: Pod, volumes: readonly PodVolume[], { nodes }: Departures, options: SchedulingOptions): Shape {
  const { spec } = pod;
  const filter = {
    terms: requiredTerms(spec),
    volumeTerms: volumes.map(({ terms }) => terms).filter((terms) => terms.every((term) => term.length > 0)),
    tolerations: spec?.tolerations ?? [],
    preferred: options.preferencePolicy === "Ignore" ? [] : preferredTerms(spec),
  };
  const requests = specRequests(spec);
  const shape = {
    priority: spec?.priority ?? 0,
    requests,
    demand: { ...requests, ...attachmentCounts(volumes) },
    ports: hostPortsOf(spec),
    filter: { ...filter, id: stringifyJson(filter) },
    terms: topologyTermsOf(pod),
    apart: apartTermsOf(pod, boundPodsOf(nodes).namespaceLabels, options),
  };
  const { priority, demand, ports, terms, apart } = shape;
  const rules = JSON.stringify([namespaceOf(pod), priority, demand, ports, terms, apart.map(termId)]);
  return { ...shape, id: `${rules} ${shape.filter.id}` };
}

/** For each `ReadWriteOncePod` claim, the bound pod that has it. */
const exclusiveUsers = memoized((state: ClusterState) => {
  const users = new Map<string, Pod>();
  for (const pod of state.pods.filter(({ spec }) => spec?.volumes && spec.nodeName)) {
    for (const { key, isExclusive } of volumesOf(state, pod)) if (isExclusive) users.set(key, pod);
  }
  return users;
});

/** Finds what no node would fix. Of the pods that want one `ReadWriteOncePod` claim, the first to be asked gets it. */
function faultFinder(departures: Departures) {
  const { state, byName } = departures.nodes;
  const takers = new Map<string, Pod>();
  const boundUser = (key: string) => {
    const user = exclusiveUsers(state).get(key);
    const node = byName.get(user?.spec?.nodeName ?? "");
    return user && node && !departures.pods.has(user) && !isGone(departures, node) ? user : undefined;
  };
  return (pod: Pod, volumes: readonly PodVolume[]): PodFault | undefined => {
    if (pod.spec?.resourceClaims?.length) {
      return {
        reason: "Unsupported",
        message: "it has resourceClaims, and dynamic resource allocation is not modelled",
      };
    }
    for (const { key, fault, isExclusive } of volumes) {
      if (fault) return fault;
      const user = isExclusive ? getOrCreate(takers, key, () => boundUser(key) ?? pod) : pod;
      if (user !== pod) {
        return {
          reason: "Volumes",
          message: `PersistentVolumeClaim ${key} is ReadWriteOncePod, and ${keyOf(user)} has it`,
        };
      }
    }
    return undefined;
  };
}

/** In cores, at about what memory and a GPU cost beside one. */
const sizeOf = ({ requests }: PodGroup) =>
  (requests.cpu ?? 0) + (requests.memory ?? 0) / (8 * GIB) + 20 * (requests["nvidia.com/gpu"] ?? 0);

const hasFewPlaces = ({ filter, ports, terms }: PodGroup) =>
  filter.volumeTerms.length + ports.length + terms.affinity.length + terms.antiAffinity.length > 0;

/** The groups, in the order in which they get to choose: by priority, then those with few places, then the large. */
export function groupPods(pods: readonly Pod[], departures: Departures, options: SchedulingOptions) {
  const faulty: UnschedulablePod[] = [];
  const faultOf = faultFinder(departures);
  const replicas = new Map<string, Replicas>();
  const withVolumes = new Map(pods.map((pod) => [pod, volumesOf(departures.nodes.state, pod)]));
  const situationOf = situationFinder(withVolumes, departures, options);
  const setting = `${options.preferencePolicy} ${identityOf(departures.nodes.state.namespaces)}`;
  for (const [pod, volumes] of withVolumes) {
    const situation = situationOf(pod, volumes);
    const key = replicaKey(pod) + reachOf(volumes) + situationKey(situation);
    const alike = replicas.get(key);
    const known = alike ?? shapes.get(key + setting);
    const message = known ? undefined : whyTooComplex(pod.spec);
    const fault = message ? { reason: "Unsupported" as const, message } : faultOf(pod, volumes);
    if (fault) faulty.push({ pod, ...fault, pools: [] });
    else if (alike) alike.pods.push(pod);
    else {
      const shape = known ?? describe(pod, volumes, departures, options);
      if (!known && volumes.length === 0) shapes.set(key + setting, shape);
      replicas.set(key, Object.assign({ sample: pod, pods: [pod] }, shape, situation));
    }
  }
  const groups = merge([...replicas.values()], departures).sort(
    (a, b) => b.priority - a.priority || Number(hasFewPlaces(b)) - Number(hasFewPlaces(a)) || sizeOf(b) - sizeOf(a),
  );
  return { groups, faulty };
}

/** Labels matter only through the terms that select them, so the pods of a StatefulSet are one group. */
function merge(all: readonly Replicas[], { nodes }: Departures): PodGroup[] {
  const bound = boundPodsOf(nodes);
  const terms = all.flatMap(({ terms }) => [...terms.spread, ...terms.affinity, ...terms.antiAffinity]);
  const selectors = new SelectorIndex<string>(bound.namespaceLabels);
  for (const selector of new Map(terms.map(({ selector }) => [selector.id, selector])).values()) {
    selectors.add(selector, selector.id);
  }

  const groups = new Map<string, PodGroup>();
  // An ID is too long to be put into a key for each workload.
  const numbers = new Map<string, number>();
  for (const replicas of all) {
    const { sample, id, pods } = replicas;
    const selectedBy = selectors.find(sample).sort();
    const repelledBy = bound.antiAffinity.find(sample);
    const number = getOrCreate(numbers, id, () => numbers.size);
    const key = `${number} ${situationKey(replicas)} ${selectedBy} ${repelledBy.map(termId).sort()}`;
    const group = groups.get(key);
    if (group) for (const pod of pods) group.pods.push(pod);
    else groups.set(key, Object.assign(replicas, { selectedBy: new Set(selectedBy), repelledBy }));
  }
  return [...groups.values()];
}

/** An imagined pod that takes as much room as this one, on the same kind of node, and that no rule counts. */
export function spareCopy(pod: Pod, zone: string | undefined): Pod {
  const { name, namespace, uid } = pod.metadata;
  const { containers = [], initContainers, overhead, resources, tolerations, affinity, nodeSelector } = pod.spec ?? {};
  return {
    metadata: { name, namespace, uid },
    spec: {
      ...{ containers, initContainers, overhead, resources, tolerations },
      affinity: affinity?.nodeAffinity && { nodeAffinity: affinity.nodeAffinity },
      nodeSelector: zone && tiedKeys(pod).length > 0 ? { ...nodeSelector, [Label.zone]: zone } : nodeSelector,
    },
  };
}

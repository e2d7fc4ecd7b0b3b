// kube-scheduler's choice among the nodes that a pod fits, with its default scores. Packing, consolidation and the
// simulator all ask this one model, as kube-scheduler does not follow our plans.

import { Label } from "../api/names.ts";
import type { Node, Pod } from "../api/objects.ts";
import { isDeleting } from "../api/objects.ts";
import { isBufferPod, isOwnedBy, workloadOf } from "../api/pods.ts";
import { tolerates } from "../api/taints.ts";
import type { ClusterState } from "../model/cluster-state.ts";
import { countByWorkload } from "../model/pods.ts";
import { getOrCreate, groupBy, memoized, sum } from "../util/collections.ts";
import { amountsOf } from "./allocatable.ts";
import { boundPodsOf } from "./bound-pods.ts";
import { viewOf } from "./daemon-sets.ts";
import type { Departures } from "./departures.ts";
import { freeResources } from "./existing-nodes.ts";
import type { NodeView } from "./node-affinity.ts";
import { metBy, preferredTerms, weightOf } from "./node-affinity.ts";
import type { Amounts } from "./requests.ts";
import { addTo, podRequests } from "./requests.ts";
import { stays } from "./separation.ts";
import type { AffinityTerm } from "./topology-terms.ts";
import { preferredTopologyTermsOf, selects, termId } from "./topology-terms.ts";

/**
 * Of kube-scheduler's default topology spread, which applies to the pods of a workload that have none of their own.
 * AKS lowered the zone skew from Kubernetes' 5 to 1 in version 1.33 (Azure/AKS issue 4664).
 */
const DEFAULT_SPREAD = { hostnameSkew: 3, zoneSkew: 1, earlierZoneSkew: 5, loweredInMinor: 33 };
/** kube-scheduler's default weights, beside 1 for each of its two scores for resources. */
const WEIGHTS = { spread: 2, podAffinity: 2, nodeAffinity: 2, taints: 3 };

export interface ScoredHost extends NodeView {
  zone: string | undefined;
  allocatable: Amounts;
  free: Record<string, number>;
  /** By workload. */
  replicas: Map<string, number>;
}

const replicasAmong = memoized((pods: readonly Pod[]) => countByWorkload(pods));

const bufferPodsAmong = memoized((pods: readonly Pod[]) => pods.filter(isBufferPod));

/** kube-scheduler knows nothing of CapacityBuffers, and sees their room as free. */
export const roomOn = (state: ClusterState, node: Node): Record<string, number> =>
  bufferPodsAmong(state.podsOn(node)).reduce((free, pod) => addTo(free, podRequests(pod)), {
    ...freeResources(state, node),
  });

export const scoredHost = (state: ClusterState, node: Node): ScoredHost => ({
  ...viewOf(node),
  zone: node.metadata.labels?.[Label.zone],
  allocatable: amountsOf(node.status?.allocatable ?? {}),
  free: roomOn(state, node),
  replicas: new Map(replicasAmong(state.podsOn(node))),
});

/**
 * Its two scores for resources, from the shares of CPU and memory that would stay free. One is their mean and the other
 * takes off half of their difference, which leaves the lower of them.
 */
export const resourceScore = (cpuShare: number, memoryShare: number): number => Math.min(cpuShare, memoryShare);

/** From 0 to 1 for each, as kube-scheduler scales the crowding of a spread. */
function uncrowded(crowding: readonly number[]): number[] {
  const [least, most] = [Math.min(...crowding), Math.max(...crowding)];
  return crowding.map((each) => (most > 0 ? (most + least - each) / most : 1));
}

function shareOfMost(scores: readonly number[]): number[] {
  const most = Math.max(...scores);
  return scores.map((each) => (most > 0 ? each / most : 0));
}

/** No kubelet is newer than the control plane, so the newest one tells kube-scheduler's version. */
const defaultZoneSkew = memoized(({ nodes }: ClusterState): number => {
  const minorOf = ({ status }: Node) => Number(status?.nodeInfo?.kubeletVersion?.split(".")[1]);
  const isEarlier = [...nodes.values()].every((node) => minorOf(node) < DEFAULT_SPREAD.loweredInMinor);
  return isEarlier ? DEFAULT_SPREAD.earlierZoneSkew : DEFAULT_SPREAD.zoneSkew;
});

/** Scores hosts for one pod after another, and counts the pods that have been bound since `departures`. */
export class KubeScheduler<Host extends ScoredHost = ScoredHost> {
  readonly bound: [Pod, Host][] = [];
  readonly #inZones = new Map<string, Map<string | undefined, number>>();
  readonly #tallies = new Map<string, { counts: Map<string | undefined, number>; seen: number }>();
  #next = 0;

  constructor(
    readonly hosts: readonly Host[],
    private readonly departures: Departures,
  ) {}

  /** In a large cluster it stops once it has enough, and goes on from there for the next pod. */
  feasible(fits: (host: Host) => boolean, enough: number): Host[] {
    const found: Host[] = [];
    for (let looked = 0; looked < this.hosts.length && found.length < enough; looked++) {
      const host = this.hosts[this.#next++ % this.hosts.length];
      if (host && fits(host)) found.push(host);
    }
    return found;
  }

  /** The scores that every pod gets. */
  scores(pod: Pod, feasible: readonly Host[]): number[] {
    const { cpu = 0, memory = 0 } = podRequests(pod);
    const spread = pod.spec?.topologySpreadConstraints?.length ? [] : this.#defaultSpread(pod, feasible);
    return feasible.map(
      ({ free, allocatable }, at) =>
        resourceScore(
          ((free.cpu ?? 0) - cpu) / (allocatable.cpu || 1),
          ((free.memory ?? 0) - memory) / (allocatable.memory || 1),
        ) +
        WEIGHTS.spread * (spread[at] ?? 0),
    );
  }

  /** To add to those: for the pod's own spreads, its preferred affinities, and taints that it would rather avoid. */
  preferenceScores(pod: Pod, feasible: readonly Host[]): number[] {
    const { spread, affinity } = preferredTopologyTermsOf(pod);
    const preferences = preferredTerms(pod.spec);
    if (spread.length + affinity.length + preferences.length === 0 && feasible.every(({ taints }) => !taints.length))
      return feasible.map(() => WEIGHTS.spread);
    const total = <Term>(terms: readonly Term[], scorer: (term: Term) => (host: Host) => number) => {
      const scorers = terms.map(scorer);
      return feasible.map((host) => sum(scorers, (scoreOf) => scoreOf(host)));
    };
    const crowding = total(spread, (term) => {
      const perPod = Math.log(new Set(feasible.map((host) => host.label(term.topologyKey))).size + 2);
      const countAt = this.counter(term);
      return (host) => countAt(host) * perPod + term.maxSkew - 1;
    });
    const attraction = total(affinity, (term) => {
      const countAt = this.counter(term, "with terminating");
      return (host) => term.weight * countAt(host);
    });
    const least = Math.min(...attraction);
    const avoided = ({ taints }: Host) => taints.filter((it) => !tolerates(pod.spec?.tolerations ?? [], it)).length;
    const weighted: [number, number[]][] = [
      [WEIGHTS.spread, uncrowded(crowding.map(Math.round))],
      [WEIGHTS.podAffinity, shareOfMost(attraction.map((each) => each - least))],
      [WEIGHTS.nodeAffinity, shareOfMost(feasible.map((host) => weightOf(metBy(host, preferences))))],
      [-WEIGHTS.taints, shareOfMost(feasible.map(avoided))],
    ];
    return feasible.map((_, at) => sum(weighted, ([weight, scores]) => weight * (scores[at] ?? 0)));
  }

  bind(pod: Pod, host: Host): void {
    const workload = workloadOf(pod) ?? "";
    const inZones = this.#zonesOf(workload);
    inZones.set(host.zone, (inZones.get(host.zone) ?? 0) + 1);
    host.replicas.set(workload, (host.replicas.get(workload) ?? 0) + 1);
    addTo(host.free, podRequests(pod), -1);
    this.bound.push([pod, host]);
  }

  /**
   * How many of the pods that a term selects are in a host's domain. Unlike a spread, an affinity also counts an evicted
   * pod that is still terminating, as it is when its successor is scheduled. Only a StatefulSet waits for it to end.
   */
  counter(term: AffinityTerm, terminating?: "with terminating"): (host: Host) => number {
    const { departures } = this;
    const before = boundPodsOf(departures.nodes);
    const tally = getOrCreate(this.#tallies, `${termId(term)} ${terminating}`, () => {
      const counted = before
        .selectedBy(term.selector)
        .filter((each) =>
          stays(departures, each)
            ? terminating || !isDeleting(each.pod)
            : terminating && !isOwnedBy(each.pod, "StatefulSet"),
        );
      const byDomain = groupBy(counted, ({ node }) => node.label(term.topologyKey));
      return { counts: new Map([...byDomain].map(([domain, { length }]) => [domain, length])), seen: 0 };
    });
    const countAt = (host: Host) => tally.counts.get(host.label(term.topologyKey)) ?? 0;
    for (const [pod, host] of this.bound.slice(tally.seen)) {
      if (selects(term.selector, pod, before.namespaceLabels))
        tally.counts.set(host.label(term.topologyKey), countAt(host) + 1);
    }
    tally.seen = this.bound.length;
    return countAt;
  }

  /** From 0 to 1 for each: the fewer pods of the workload a node and its zone have, the more. */
  #defaultSpread(pod: Pod, feasible: readonly Host[]): number[] {
    const workload = workloadOf(pod) ?? "";
    const inZones = this.#zonesOf(workload);
    const [perHost, perZone] = [Math.log(feasible.length + 2), Math.log(inZones.size + 2)];
    const base = DEFAULT_SPREAD.hostnameSkew + defaultZoneSkew(this.departures.nodes.state) - 2;
    return uncrowded(
      feasible.map(
        ({ zone, replicas }) => base + (replicas.get(workload) ?? 0) * perHost + (inZones.get(zone) ?? 0) * perZone,
      ),
    );
  }

  #zonesOf(workload: string): Map<string | undefined, number> {
    return getOrCreate(this.#inZones, workload, () => {
      const counts = new Map<string | undefined, number>();
      for (const { zone, replicas } of this.hosts)
        counts.set(zone, (counts.get(zone) ?? 0) + (replicas.get(workload) ?? 0));
      return counts;
    });
  }
}

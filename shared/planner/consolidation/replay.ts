// kube-scheduler does not follow our plan. It takes evicted pods one at a time and spreads them, so small ones may use
// up the place that was meant for a large one. This replays a move with its default scores to see who is left over, and
// whether replicas that ask to be apart stay apart.

import { Label } from "../../api/names.ts";
import type { Node, Pod } from "../../api/objects.ts";
import { isBufferPod, workloadOf } from "../../api/pods.ts";
import { blockingTaint } from "../../api/taints.ts";
import type { ClusterState } from "../../model/cluster-state.ts";
import { offeringLabels } from "../../provider/instance-types/labels.ts";
import type { ScoredHost } from "../../scheduling/kube-scheduler.ts";
import { KubeScheduler, scoredHost } from "../../scheduling/kube-scheduler.ts";
import { meets, type NodeView, requiredTerms } from "../../scheduling/node-affinity.ts";
import { addTo, holds, parseAmounts, podRequests } from "../../scheduling/requests.ts";
import { isOnePerNode, tiedKeys, topologyTermsOf } from "../../scheduling/topology-terms.ts";
import type { Destination, PlannedClaim } from "../../scheduling/types.ts";
import { groupBy, memoized } from "../../util/collections.ts";
import type { Steps } from "../../util/steps.ts";
import { hardestFirst } from "../drain.ts";
import type { Stakes } from "./kept-apart.ts";

/** It rounds each score to a hundredth and breaks ties at random. So a node that would lose so narrowly is taken to win. */
const NEAR_TIE = 0.03;

const MOST_SCORED = 30;
const PODS_BETWEEN_PAUSES = 200;

/** Of the host that stands for the claim at this index. */
export const newHostName = (at: number): string => `new node ${at}`;

function newHost(planned: PlannedClaim, name: string): ScoredHost {
  const { claim, instanceType, zone, pods } = planned;
  const labels: Record<string, string> = {
    ...instanceType.labels,
    ...offeringLabels(planned, false),
    ...claim.metadata.labels,
    [Label.hostname]: name,
  };
  // The claim asks for its pods and its DaemonSets together.
  const free = addTo({ ...instanceType.allocatable }, parseAmounts(claim.spec.resources?.requests), -1);
  for (const pod of pods) addTo(free, podRequests(pod));
  const taints = claim.spec.taints ?? [];
  return {
    name,
    taints,
    label: (key) => labels[key],
    zone,
    allocatable: instanceType.allocatable,
    free,
    replicas: new Map(),
  };
}

/** The pod's required spreads on a key, unless another rule or a volume ties it to that key too. */
function spreadsOnlyOn(pod: Pod, key: string) {
  const { spread, affinity, antiAffinity } = topologyTermsOf(pod);
  const isTied =
    [...affinity, ...antiAffinity].some(({ topologyKey }) => topologyKey === key) ||
    (key === Label.zone && pod.spec?.volumes?.length);
  return isTied ? [] : spread.filter(({ topologyKey }) => topologyKey === key);
}

const termsOf = memoized((pod: Pod) => requiredTerms(pod.spec));

/** The replay checks no topology rule or volume. So a pod may go only where the labels that they depend on are as planned. */
function mayRunOn(pod: Pod, host: ScoredHost, planned: ScoredHost, isWithinSkew: (key: string) => boolean): boolean {
  if (host === planned) return true;
  if (isOnePerNode(pod) && host.replicas.has(workloadOf(pod) ?? "")) return false;
  if (tiedKeys(pod).some((key) => host.label(key) !== planned.label(key) && !isWithinSkew(key))) return false;
  return !blockingTaint(pod.spec?.tolerations ?? [], host.taints) && meets(host, termsOf(pod));
}

/** Returns whether the pod found room. */
function bind(scheduler: KubeScheduler, stakes: Stakes, pod: Pod, planned: ScoredHost): boolean {
  const requests = podRequests(pod);
  // Only a pod with something to lose is worth every node and all of the scores.
  const isAtStake = stakes.has(pod);
  /** Whether a required spread lets the pod into the host's domain even while another domain has no replica. */
  const isWithinSkew = (key: string, host: ScoredHost) => {
    const spreads = isAtStake && host.label(key) !== undefined ? spreadsOnlyOn(pod, key) : [];
    return spreads.length > 0 && spreads.every((it) => scheduler.counter(it)(host) < it.maxSkew);
  };
  const fits = (host: ScoredHost) =>
    holds(host.free, requests) && mayRunOn(pod, host, planned, (key) => isWithinSkew(key, host));
  const feasible = isAtStake ? scheduler.hosts.filter(fits) : scheduler.feasible(fits, MOST_SCORED);
  const wishes =
    isAtStake || feasible.some(({ taints }) => taints.length > 0) ? scheduler.preferenceScores(pod, feasible) : [];
  const counters = isAtStake ? stakes.termsOf(pod).map((term) => scheduler.counter(term)) : [];
  const hasReplica = (host?: ScoredHost) => host !== undefined && counters.some((countAt) => countAt(host) > 0);
  const scores = scheduler
    .scores(pod, feasible)
    .map((score, at) => score + (wishes[at] ?? 0) + (hasReplica(feasible[at]) ? NEAR_TIE : 0));
  const host = feasible[scores.indexOf(Math.max(...scores))];
  if (host) scheduler.bind(pod, host);
  return host !== undefined;
}

/** A drain evicts a node's hardest pods first. Nodes drain side by side, or one after another when PDBs slow them. */
function arrivalOrders(pods: readonly Pod[]): Pod[][] {
  const byNode = [...groupBy(pods.toSorted(hardestFirst), (pod) => pod.spec?.nodeName).values()];
  const sideBySide = byNode
    .flatMap((onNode) => onNode.map((pod, turn) => ({ pod, turn })))
    .sort((a, b) => a.turn - b.turn);
  return byNode.length > 1 ? [sideBySide.map(({ pod }) => pod), byNode.flat()] : byNode;
}

export interface Replay {
  state: ClusterState;
  /** The pods to place, each with its place in the plan. */
  placements: ReadonlyMap<Pod, Destination>;
  claims: readonly PlannedClaim[];
  /** Nodes with room that the plan may not have needed. */
  others: readonly Node[];
  stakes: Stakes;
}

export interface Outcome {
  /** The pods that find no room. */
  stranded: Pod[];
  landed: Map<Pod, NodeView>;
}

/** Where the pods end up in each order of arrival, as far as the first order that leaves any without room. */
export function* replay({ state, placements, claims, others, stakes }: Replay): Steps<Outcome[]> {
  const placeOf = (destination?: Destination) => (destination?.kind === "existing" ? destination.node : destination);
  const places = new Set([...claims, ...others, ...[...placements.values()].flatMap((each) => placeOf(each) ?? [])]);
  const outcomes: Outcome[] = [];
  for (const order of arrivalOrders([...placements.keys()].filter((pod) => !isBufferPod(pod)))) {
    const byPlace = new Map(
      [...places].map((it, at) => [it, "pool" in it ? newHost(it, newHostName(at)) : scoredHost(state, it)]),
    );
    const scheduler = new KubeScheduler([...byPlace.values()], stakes.departures);
    const stranded: Pod[] = [];
    for (const [at, pod] of order.entries()) {
      if (at % PODS_BETWEEN_PAUSES === 0) yield;
      const place = placeOf(placements.get(pod));
      const planned = place && byPlace.get(place);
      if (planned && !bind(scheduler, stakes, pod, planned)) stranded.push(pod);
    }
    outcomes.push({ stranded, landed: new Map(scheduler.bound) });
    if (stranded.length > 0) break;
  }
  return outcomes;
}

// What would happen if some nodes went: where their pods would go, what would be bought, and whether that pays.

import { Label } from "../../api/names.ts";
import { isHealthy } from "../../api/node-health.ts";
import type { NodePool } from "../../api/objects.ts";
import { createdAt, keyOf, type Node, type Pod } from "../../api/objects.ts";
import type { Blocker } from "../../model/blocker.ts";
import type { ClusterState } from "../../model/cluster-state.ts";
import type { InstanceType } from "../../provider/instance-types/instance-type.ts";
import { departuresOf } from "../../scheduling/departures.ts";
import { whyAboveLimits } from "../../scheduling/limits.ts";
import type { NodeView } from "../../scheduling/node-affinity.ts";
import { isOnOneNode, spareCopy } from "../../scheduling/pod-groups.ts";
import { Ledger } from "../../scheduling/prices.ts";
import { schedule } from "../../scheduling/schedule.ts";
import { isOnePerNode } from "../../scheduling/topology-terms.ts";
import type {
  BuyingAllowance,
  Destination,
  PlannedClaim,
  SchedulingPlan,
  SchedulingRequest,
} from "../../scheduling/types.ts";
import { volumesOf } from "../../scheduling/volumes.ts";
import { HOUR } from "../../util/clock.ts";
import { getOrCreate, memoized, sum } from "../../util/collections.ts";
import type { Steps } from "../../util/steps.ts";
import { count } from "../../util/words.ts";
import { boughtForTrend, isBusy, suitableSizes } from "../busy.ts";
import { launchAllowance } from "../launch-backoff.ts";
import {
  type Evictions,
  isOnSpot,
  type PoolTotals,
  type RequiredSaving,
  requiredSavingOf,
  whyNotWorthIt,
} from "./cost.ts";
import { DisruptionCosts } from "./disruption-costs.ts";
import { Stakes, withoutWishes } from "./kept-apart.ts";
import { activeHold, hasHolds, offeringName } from "./recent-moves.ts";
import type { Outcome } from "./replay.ts";
import { replay } from "./replay.ts";
import type { Candidate, ConsolidationRequest } from "./types.ts";

/** For so long a node of a busy pool is replaced only by sizes that suit the pool, or its purchase would be undone. */
const YOUNG_MS = HOUR;
const ONLY_SUITABLE = " (its NodePool is busy, so in its first hour only sizes that suit the whole NodePool are tried)";
const MOST_PADDINGS = 4;
/** The replay takes in this many of the pool's emptiest nodes for each that goes, beside those that the plan uses. */
const OTHER_HOSTS = 12;
/** A replacement may fall back on sizes that cost this much more than planned, if the move then still pays. */
const FALLBACK_MARGIN = 0.05;

/** Nodes that could go together, and what that would bring. */
export interface Option extends Evictions {
  replacements: PlannedClaim[];
  /** The names of the existing nodes that would get pods. */
  destinations: ReadonlySet<string>;
  /** If each replacement is launched as the most expensive offering that it permits. NaN when a price is unknown. */
  saving: number;
  /** The saving as planned, less the cost of the disruption. The search makes this as large as it can. */
  net: number;
  required: RequiredSaving;
  /** Why it is not to be done, if so. */
  refusal?: Blocker;
  /** The nodes with a pod that has nowhere to go. With any, the figures mean nothing. */
  stuck: Candidate[];
}

export interface RemovalTerms {
  /** Names of Nodes that are to get no pod. */
  avoid?: ReadonlySet<string>;
  /** The pods may go only to nodes that exist, or only to new ones. */
  onto?: "existing" | "new";
  /** An option whose net is no more than this will not be used, so need not be replayed. */
  toBeat?: number;
  /** For a move that is not made to save money. */
  atAnyPrice?: boolean;
  /** Replacements may fall back only on sizes of the same price. */
  isExact?: boolean;
}

/** What the cluster is like apart from the nodes in question. */
export interface SimulationContext {
  replicas: ReadonlyMap<string, number>;
  /** Pods that are pending or on leaving nodes, and will take room on existing ones. */
  arriving: readonly Pod[];
  /** By pool, its working nodes, emptiest first. */
  hosts: ReadonlyMap<NodePool, readonly Node[]>;
  /** Only of `Balanced` pools. */
  totals: ReadonlyMap<NodePool, PoolTotals>;
}

export class RemovalSimulation {
  /** How much has been simulated so far, in pods and nodes looked at. The search stops by this, not by a clock. */
  effort = 0;
  readonly costs: DisruptionCosts;
  /** The claims that the moves chosen so far remove, and the Nodes whose room they take. */
  readonly #leaving = new Set<string>();
  readonly #filling = new Set<string>();
  readonly #bought: PlannedClaim[] = [];
  readonly #allowances = new Map<NodePool, BuyingAllowance>();
  /** The names of the Nodes whose room is for pods that have not come yet. */
  readonly forTrend: ReadonlySet<string>;

  constructor(
    readonly request: ConsolidationRequest & Required<Pick<ConsolidationRequest, "thresholds">>,
    readonly context: SimulationContext,
  ) {
    this.costs = new DisruptionCosts(request, context.replicas, this.isBusy);
    const { state, now } = request;
    const claims = [...state.pools.values()].flatMap((pool) => boughtForTrend(state, pool, now));
    this.forTrend = new Set(claims.flatMap((claim) => state.nodeOf(claim)?.metadata.name ?? []));
  }

  /** Later options leave alone what this one needs. */
  commit({ nodes, destinations, replacements }: Pick<Option, "nodes" | "destinations" | "replacements">): void {
    for (const { name, node } of nodes) this.#leaving.add(name).add(node.metadata.name);
    for (const name of destinations) this.#filling.add(name);
    this.#bought.push(...replacements);
  }

  /** No later option moves pods onto these. */
  keepEmpty(nodes: readonly Candidate[]): void {
    for (const { node } of nodes) this.#filling.add(node.metadata.name);
  }

  isSpokenFor({ metadata: { name } }: Node): boolean {
    return this.#leaving.has(name) || this.#isTaken(name);
  }

  #isTaken(name: string): boolean {
    return this.#filling.has(name) || this.forTrend.has(name);
  }

  /** What the bill loses with the nodes. Of one that a commitment covers, that is only its disk. */
  savedBy(nodes: readonly Candidate[], ledger = new Ledger(this.#without(nodes))): number {
    if (!this.request.offerings.tariff) return sum(nodes, ({ price }) => price);
    const { vms, disks } = ledger.ofClaims(nodes.map(({ claim }) => claim));
    return vms + disks;
  }

  #without(nodes: readonly Candidate[]) {
    const { state, offerings } = this.request;
    const without = new Set([...this.#leaving, ...nodes.map(({ name }) => name)]);
    return { state, offerings, without, alsoBought: this.#bought };
  }

  readonly isBusy = memoized((pool: NodePool) =>
    isBusy(this.request.state, pool, this.request.thresholds, this.request.now),
  );
  readonly #suitableSizes = memoized((pool: NodePool) => suitableSizes(this.request, pool));

  /** `nodes` are of one pool. */
  *remove(nodes: readonly Candidate[], terms: RemovalTerms = {}): Steps<Option> {
    const evictions = this.costs.ofEvicting(nodes);
    const moved = nodes.flatMap((node) => node.pods);
    const pods = [...moved, ...(terms.onto === "new" ? [] : this.context.arriving)];
    const request = this.#requestFor(nodes, terms);
    const padding: Pod[] = [];
    for (let round = 0; ; round++) {
      const plan = this.#schedule({ ...request, pods: [...pods, ...padding] });
      yield;
      const option = this.#priced(evictions, plan, terms);
      // It would pay as planned, but not if launch fell back on the most expensive size. So list no more expensive one.
      if (option.refusal && !terms.isExact && option.net + option.cost >= option.required.saving) {
        return yield* this.remove(nodes, { ...terms, isExact: true });
      }
      if (option.refusal && nodes.length === 1 && this.savedBy(nodes) >= option.required.saving) {
        const refusal = this.#whyKeptApart(evictions, { ...request, pods }, terms);
        if (refusal) return { ...option, refusal };
      }
      if (option.refusal || option.net <= (terms.toBeat ?? -Infinity)) return option;

      const placements = new Map(pods.flatMap((pod) => entryOf(plan, pod)));
      const stakes = new Stakes(departuresOf({ ...request, pods }), moved, request.options);
      const others = [...(terms.onto === "new" ? [] : this.#otherHosts(nodes, terms)), ...stakes.rivals];
      const outcomes = yield* replay({ state: request.state, placements, claims: plan.claims, others, stakes });
      this.effort += pods.length + others.length;
      const stranded = outcomes.flatMap((outcome) => outcome.stranded);
      const [first] = stranded;
      if (!first) {
        const [refusal = this.#veto(nodes, plan, outcomes)] = outcomes.flatMap(
          ({ landed }) => stakes.lossIn(landed) ?? whyDiskSplit(request.state, landed) ?? [],
        );
        return refusal ? { ...option, net: -Infinity, refusal } : option;
      }
      if (round === MOST_PADDINGS) {
        const message = `kube-scheduler would probably leave pod ${keyOf(first)} without room`;
        return { ...option, net: -Infinity, refusal: { reason: "Unschedulable", message, object: objectOf(first) } };
      }
      // Plan again with imagined copies of them, to buy spare room. Some copies fit into gaps, so each round adds more.
      for (let copy = 0; copy < 2 ** Math.max(round - 1, 0); copy++) {
        padding.push(...stranded.map((pod) => spareCopy(pod, zoneOf(placements.get(pod)))));
      }
    }
  }

  #veto(nodes: readonly Candidate[], { claims }: SchedulingPlan, outcomes: Outcome[]): Blocker | undefined {
    const { veto, state } = this.request;
    // It makes several plans, each on a state of its own.
    if (veto) this.effort += 1000 + state.nodes.size + state.pods.length / 10;
    const removed = nodes.map(({ claim }) => claim);
    return veto?.(removed, claims, outcomes);
  }

  #schedule(request: SchedulingRequest): SchedulingPlan {
    const plan = schedule(request);
    // To buy, the scheduler must first have tried every node, and counted them against limits.
    const nodesTried = request.state.nodes.size / (plan.claims.length > 0 ? 8 : 25);
    this.effort += request.pods.length + nodesTried + 150;
    return plan;
  }

  /** A move that was refused for its price or for lack of room has this reason instead, if it would otherwise be made. */
  #whyKeptApart(evictions: Evictions, request: SchedulingRequest, terms: RemovalTerms): Blocker | undefined {
    const moved = evictions.nodes.flatMap(({ pods }) => pods);
    const stakes = new Stakes(departuresOf(request), moved, request.options);
    const { reason } = stakes;
    if (!reason) return undefined;
    // Without its labels, the anti-affinity of the replicas that stay does not select it either.
    const freed = (pod: Pod) => withoutWishes({ ...pod, metadata: { ...pod.metadata, labels: undefined } });
    const plan = this.#schedule({ ...request, pods: request.pods.map((pod) => (stakes.has(pod) ? freed(pod) : pod)) });
    return this.#priced(evictions, plan, terms).refusal ? undefined : reason;
  }

  #requestFor(
    nodes: readonly Candidate[],
    { avoid, onto, atAnyPrice, isExact }: RemovalTerms,
  ): Omit<SchedulingRequest, "pods"> {
    const { state, offerings, options, now, thresholds } = this.request;
    const isSoldOut = (pool: NodePool | undefined, { name }: InstanceType, capacityType: string) =>
      pool && hasHolds(pool) && activeHold(pool, "offering", offeringName(name, capacityType), now);
    const maySpot = atAnyPrice || thresholds.spotToSpot || !nodes.every(isOnSpot);
    const suits = atAnyPrice ? undefined : this.#sizesFor(nodes);
    return {
      ...this.#without(nodes),
      options: atAnyPrice ? options : { ...options, priceMargin: isExact ? 0 : FALLBACK_MARGIN },
      mayUse: ({ name, node, isStarting }) =>
        !(onto === "new" || isStarting || !isHealthy(node) || avoid?.has(name) || this.#isTaken(name)),
      mayBuy: (pool) => {
        if (onto === "existing") return { claims: 0 };
        const allowance = getOrCreate(this.#allowances, pool, () => {
          const because = whyAboveLimits(state, pool, offerings);
          return because ? { claims: 0, because } : launchAllowance(state, pool, now);
        });
        const bought = this.#bought.filter((claim) => claim.pool === pool);
        return { ...allowance, claims: Math.max(allowance.claims - bought.length, 0) };
      },
      mayLaunch: ({ instanceType, offering, offering: { capacityType, price } }, pool) =>
        (suits?.({ instanceType, offering }) ?? true) &&
        (atAnyPrice || price !== undefined) &&
        (maySpot || capacityType !== "spot") &&
        !isSoldOut(pool, instanceType, capacityType) &&
        !isSoldOut(nodes[0]?.pool, instanceType, capacityType),
    };
  }

  /** Undefined where any size may replace the nodes. */
  #sizesFor(nodes: readonly Candidate[]) {
    const young = nodes.find(({ claim, pool }) => this.request.now - createdAt(claim) < YOUNG_MS && this.isBusy(pool));
    return young && !nodes.some(({ pods }) => pods.some(isOnePerNode)) ? this.#suitableSizes(young.pool) : undefined;
  }

  #otherHosts(nodes: readonly Candidate[], { avoid }: RemovalTerms): Node[] {
    const going = new Set(nodes.map(({ node }) => node));
    const found: Node[] = [];
    for (const host of (nodes[0] && this.context.hosts.get(nodes[0].pool)) ?? []) {
      if (going.has(host) || avoid?.has(host.metadata.name) || this.isSpokenFor(host)) continue;
      if (found.push(host) === OTHER_HOSTS * (nodes.length + 1)) break;
    }
    return found;
  }

  #priced(alone: Evictions, plan: SchedulingPlan, terms: RemovalTerms): Option {
    const evictions = plan.claims.length > 0 ? this.costs.withPurchase(alone) : alone;
    const { nodes, cost } = evictions;
    const { thresholds } = this.request;
    const required = requiredSavingOf(evictions, thresholds, nodes[0] && this.context.totals.get(nodes[0].pool));
    const moved = nodes.flatMap(({ pods }) => pods.flatMap((pod) => plan.placements.get(pod) ?? []));
    const destinations = new Set(moved.flatMap((place) => (place.kind === "existing" ? place.name : [])));
    const ledger = new Ledger(this.#without(nodes));
    const [price, { planned, most }] = [this.savedBy(nodes, ledger), ledger.ofPlanned(plan.claims)];
    const [saving, net] = [price - most, price - planned - cost];
    const option = { ...evictions, replacements: plan.claims, destinations, saving, net, required, stuck: [] };

    const [unplaced] = plan.unschedulable;
    if (unplaced) {
      const others = plan.unschedulable.length > 1 ? ` (and ${count(plan.unschedulable.length - 1, "other")})` : "";
      const stuck = nodes.filter(({ pods }) => pods.some((pod) => !plan.placements.has(pod)));
      const refusal: Blocker = {
        reason: "Unschedulable",
        object: objectOf(unplaced.pod),
        // The scheduler works its reasons out when they are read, and those of most options never are.
        get message() {
          return `Not all pods would schedule, ${keyOf(unplaced.pod)}${others} => ${unplaced.message}`;
        },
      };
      return { ...option, net: -Infinity, stuck, refusal };
    }
    if (terms.atAnyPrice) return { ...option, net: 0 };
    const held = nodes.flatMap(({ holds }) => holds).find(({ upToSaving }) => saving <= upToSaving);
    const why = whyNotWorthIt(saving, required);
    const note = why && plan.claims.length > 0 && this.#sizesFor(nodes) ? ONLY_SUITABLE : "";
    return { ...option, refusal: why ? { ...why, message: why.message + note } : held?.blocker };
  }
}

const objectOf = (pod: Pod) => ({ kind: "Pod", name: keyOf(pod) });

/** kube-scheduler does not know that the pods of a `ReadWriteOnce` disk can start on only one node. */
function whyDiskSplit(state: ClusterState, landed: ReadonlyMap<Pod, NodeView>): Blocker | undefined {
  const attachedTo = new Map<string, NodeView>();
  for (const [pod, node] of landed) {
    for (const { key } of volumesOf(state, pod).filter((volume) => isOnOneNode(state, volume))) {
      if (getOrCreate(attachedTo, key, () => node) === node) continue;
      const message = `the pods that share the ReadWriteOnce disk of PersistentVolumeClaim ${key} would probably be put on several nodes, and could start on only one`;
      return { reason: "Unschedulable", message, object: objectOf(pod) };
    }
  }
  return undefined;
}

function entryOf({ placements }: SchedulingPlan, pod: Pod): [Pod, Destination][] {
  const destination = placements.get(pod);
  return destination ? [[pod, destination]] : [];
}

const zoneOf = (place: Destination | undefined) =>
  place?.kind === "new" ? place.zone : place?.node?.metadata.labels?.[Label.zone];

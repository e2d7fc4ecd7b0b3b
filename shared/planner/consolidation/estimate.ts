// A guess at what removing a set of nodes would gain, from total CPU and memory, as if pods could be split. It costs next
// to nothing, so the search can rank thousands of sets and simulate only the most promising.

import { Label } from "../../api/names.ts";
import type { Node, Pod } from "../../api/objects.ts";
import { GIB } from "../../api/quantity.ts";
import { newClaim } from "../../model/new-claim.ts";
import { sizesFor } from "../../model/prices.ts";
import { candidatesOf, demandOf } from "../../provider/instance-types/allocate.ts";
import { nodePrice } from "../../provider/instance-types/offerings.ts";
import { amountsOf } from "../../scheduling/allocatable.ts";
import { freeResources } from "../../scheduling/existing-nodes.ts";
import { costOf, type NodeOption, optionsOf } from "../../scheduling/node-options.ts";
import { addScaled, at, dot } from "../../scheduling/packing/problem.ts";
import { lowerBound, unitPrices } from "../../scheduling/packing/unit-prices.ts";
import { type Amounts, podRequests } from "../../scheduling/requests.ts";
import { tiedKeys } from "../../scheduling/topology-terms.ts";
import { memoized } from "../../util/collections.ts";
import { isStatic } from "../replicas.ts";
import type { RemovalSimulation } from "./simulation.ts";
import type { Candidate, ConsolidationRequest } from "./types.ts";

/** New nodes come in whole sizes, and are never quite full. */
const PACKING_LOSS = 1.02;
/** Which sizes are the best buy depends on how much memory is wanted for each core. */
const GIB_PER_CORE = [0.5, 1.5, 3, 5, 7, 12, 32];

/**
 * Amounts that add up over nodes: their price less what evicting their pods costs, and then pairs of cores and GiB. The
 * first pair is the room that the cluster loses with them, and each other what one zone loses for pods that must stay in it.
 */
export type Totals = readonly number[];

export const plus = (a: Totals, b: Totals, times = 1): Totals => addScaled([...a], b, times);

export const gainOf = (totals: Totals): number => at(totals, 0);

const roomIn = ({ cpu = 0, memory = 0 }: Amounts): number[] => [Math.max(cpu, 0), Math.max(memory, 0) / GIB];

export interface Estimate {
  /** Those that gain most for the room that goes with them come first. */
  ranked: { node: Candidate; totals: Totals }[];
  /** What is left of the gain once the room that is then missing has been bought at the best price. */
  net(removed: Totals): number;
}

/** `nodes` are of one pool. `hosts` are all that could take their pods, the nodes themselves included. */
export function estimate(simulation: RemovalSimulation, nodes: readonly Candidate[], hosts: readonly Node[]): Estimate {
  const { state } = simulation.request;
  const zoneOf = ({ metadata }: Node) => metadata.labels?.[Label.zone];
  const zones = [...new Set(nodes.map(({ node }) => zoneOf(node)))];
  const totalsOf = (node: Node, gain: number, pods: readonly Pod[]): Totals => {
    const withFree = (some: readonly Pod[]) =>
      some.reduce((total, pod) => addScaled(total, roomIn(podRequests(pod)), 1), roomIn(freeResources(state, node)));
    const zonal = withFree(pods.filter((pod) => tiedKeys(pod).includes(Label.zone)));
    return [gain, ...withFree(pods), ...zones.flatMap((zone) => (zone === zoneOf(node) ? zonal : [0, 0]))];
  };
  const spare = hosts.reduce<Totals>((total, host) => plus(total, totalsOf(host, 0, [])), []);
  const ranked = nodes.map((node) => ({
    node,
    totals: totalsOf(node.node, simulation.savedBy([node]) - simulation.costs.ofEvicting([node]).cost, node.pods),
  }));

  const bins = binsFor(simulation, nodes);
  const prices = unitPrices(bins, ranked.reduce<Totals>((total, { totals }) => plus(total, totals), []).slice(1, 3));
  const rank = (totals: Totals) => gainOf(totals) / (dot(prices, totals.slice(1, 3)) || 1);
  const rates = GIB_PER_CORE.map((gib) => unitPrices(bins, [1, gib]));
  return {
    ranked: ranked.sort((a, b) => rank(b.totals) - rank(a.totals)),
    net(removed) {
      const short = (index: number) => Math.max(at(removed, index) - at(spare, index), 0);
      const missing = [1, 2].map((first) =>
        Math.max(
          short(first),
          zones.reduce((total, _, zone) => total + short(first + 2 * (zone + 1)), 0),
        ),
      );
      return gainOf(removed) - PACKING_LOSS * Math.max(...rates.map((rate) => dot(rate, missing)));
    },
  };
}

/** What the pool could buy, and what it has. */
function binsFor({ request }: RemovalSimulation, nodes: readonly Candidate[]) {
  const bin = (allocatable: Amounts, cost: number) => ({
    cost,
    room: roomIn(allocatable),
  });
  const present = nodes.map(({ node, price }) => bin(amountsOf(node.status?.allocatable ?? {}), price));
  const pool = nodes[0]?.pool;
  if (!pool) return present;
  const demand = demandOf(newClaim(pool));
  // Where a pool allows spot and has none, its pods probably insist on on-demand.
  const inUse = new Set(nodes.map(({ claim }) => claim.metadata.labels?.[Label.capacityType]));
  const forSale = (sizesFor(request.offerings, request.state.classNameOf(pool), pool.metadata.name) ?? []).flatMap(
    (instanceType) => {
      const offerings = candidatesOf(instanceType, demand).map(({ offering }) => offering);
      const prices = offerings.flatMap((offering) => (inUse.has(offering.capacityType) && nodePrice(offering)) || []);
      return prices.length > 0 ? [bin(instanceType.allocatable, Math.min(...prices))] : [];
    },
  );
  return [...present, ...forSale];
}

const binOf = memoized((option: NodeOption) => ({ cost: costOf(option), room: roomIn(option.free) }));

/** No new nodes hold the pods of these for less. It is 0 where spot or the user's rates may make a move pay in another way. */
export function leastPriceFor({ state, offerings }: ConsolidationRequest, nodes: readonly Candidate[]): number {
  const options = [...state.pools.values()].flatMap((pool) =>
    isStatic(pool) ? [] : optionsOf(state, offerings, pool),
  );
  if (offerings.tariff || options.some(({ offering }) => offering.capacityType === "spot")) return 0;
  const demand = nodes
    .flatMap(({ pods }) => pods)
    .reduce((total, pod) => addScaled(total, roomIn(podRequests(pod)), 1), [0, 0]);
  return lowerBound(options.map(binOf), demand);
}

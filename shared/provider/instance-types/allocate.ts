import { Label } from "../../api/names.ts";
import { allows, NO_ZONE } from "../../api/requirements.ts";
import { type ClaimToPlace, type Demand, demandOf, matchingOfferings, whyNotEligible } from "./demand.ts";
import type { InstanceType } from "./instance-type.ts";
import { nearMisses } from "./near-misses.ts";
import type { Offering } from "./offerings.ts";

export interface Candidate {
  instanceType: InstanceType;
  offering: Offering;
}

export interface Allocation extends Candidate {
  /** Whether the VM gets Ultra SSD support. */
  ultraSsd: boolean;
}

const ascending = <Value>(a: Value, b: Value): number => Number(a > b) - Number(a < b);

/** Priced offerings come first. The others rank by size, which is the best guess at their price. */
function byCost(a: Candidate, b: Candidate): number {
  if (a.offering.price !== undefined || b.offering.price !== undefined) {
    return ascending(a.offering.price ?? Infinity, b.offering.price ?? Infinity);
  }
  const [x, y] = [a.instanceType.size, b.instanceType.size];
  return x.vCpus - y.vCpus || x.memoryGiB - y.memoryGiB || (x.gpu?.count ?? 0) - (y.gpu?.count ?? 0);
}

/** Cheapest first, then spot, then zonal, then by name. Only the zones of one size tie. */
export const byPreference = (a: Candidate, b: Candidate): number =>
  byCost(a, b) ||
  ascending(a.offering.capacityType !== "spot", b.offering.capacityType !== "spot") ||
  ascending(a.offering.zone === NO_ZONE, b.offering.zone === NO_ZONE) ||
  ascending(a.instanceType.name, b.instanceType.name);

export const candidatesOf = (instanceType: InstanceType, demand: Demand): Candidate[] =>
  matchingOfferings(instanceType, demand)
    .filter(({ available }) => available)
    .map((offering) => ({ instanceType, offering }));

/** The offering to try next, or undefined when none is left. `random` gives a number from 0 to below 1. */
export function allocate(
  instanceTypes: readonly InstanceType[],
  claim: ClaimToPlace,
  random: () => number,
): Allocation | undefined {
  const demand = demandOf(claim);
  const all = instanceTypes.flatMap((instanceType) => candidatesOf(instanceType, demand));
  const preferred = all.filter(({ offering }) => offering.zone === demand.preferredZone);
  const candidates = preferred.length > 0 ? preferred : all;
  if (candidates.length === 0) return undefined;
  const best = candidates.reduce((a, b) => (byPreference(a, b) <= 0 ? a : b));
  const ties = candidates.filter((candidate) => byPreference(candidate, best) === 0);
  return { ...(ties[Math.floor(random() * ties.length)] ?? best), ultraSsd: demand.ultraSsd };
}

const MOST_EXAMPLES = 3;

/** Why `allocate` found nothing, told by the sizes that came closest. */
export function whyNoAllocation(instanceTypes: readonly InstanceType[], claim: ClaimToPlace): string {
  const demand = demandOf(claim);
  return [...nearMisses(demand.requirements, instanceTypes), whyNoSize(instanceTypes, demand)].join(". ");
}

function whyNoSize(instanceTypes: readonly InstanceType[], demand: Demand): string {
  const named = instanceTypes.filter(({ name }) => allows(demand.requirements.get(Label.instanceType), name));
  if (named.length === 0) return "the class can use none of the wanted sizes; `instance-types SIZE` says why";
  const matching = named.filter((instanceType) => matchingOfferings(instanceType, demand).length > 0);
  if (matching.length === 0 && named.length > MOST_EXAMPLES) {
    return `none of ${named.length} sizes meets the claim's requirements and resource requests`;
  }
  const closest = matching.length > 0 ? matching : named;
  const examples = closest.slice(0, MOST_EXAMPLES).map((each) => `${each.name} ${whyNotEligible(each, demand)}`);
  const others = closest.length - examples.length;
  return [...examples, ...(others > 0 ? [`${others} more matching sizes are unavailable too`] : [])].join(". ");
}

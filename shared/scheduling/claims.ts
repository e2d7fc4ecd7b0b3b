// Turns a planned node into a claim. A claim allows every mix of the sizes, zones and capacity types that it lists, so
// each of those mixes must do for its pods.

import { Annotation, Label } from "../api/names.ts";
import type { NodeClaim } from "../api/nodeclaim.ts";
import type { Requirement } from "../api/requirement-schema.ts";
import { NO_ZONE } from "../api/requirements.ts";
import { byPreference } from "../provider/instance-types/allocate.ts";
import { formatResources } from "../provider/instance-types/resources.ts";
import { groupBy, memoized } from "../util/collections.ts";
import type { Buyer } from "./buyer.ts";
import type { Limit } from "./limits.ts";
import { coverMinValues, minValuesOf } from "./min-values.ts";
import { costOf, draftClaim, holdsDaemons, type NodeOption } from "./node-options.ts";
import { withNominations } from "./nominations.ts";
import { wideDomainsOf } from "./orders.ts";
import { type PlannedNode, suitsAsWell } from "./planned-node.ts";
import { addTo, holds } from "./requests.ts";
import type { PlannedClaim, SchedulingRequest } from "./types.ts";

const MIN_VALUES_RELAXED = "karpenter.sh/nodeclaim-min-values-relaxed";

const PRICE_MARGIN = 0.25;
/** Where the margin leaves fewer sizes than this, a claim lists those of twice the size too. */
const FEWEST_SIZES = 3;
const WIDEST_MARGIN = 1.1;
const MOST_SIZES = 40;

const zoneCounts = memoized((claims: readonly NodeClaim[]) =>
  groupBy(claims, ({ metadata }) => metadata.labels?.[Label.zone] ?? metadata.annotations?.[Annotation.preferredZone]),
);

export function claimsFor(buyer: Buyer, request: SchedulingRequest): Map<PlannedNode, PlannedClaim> {
  const added = new Map<string, number>();
  for (const node of buyer.nodes) {
    const { pool } = node.kind;
    const keyOf = ({ offering }: NodeOption) => `${pool.metadata.name} ${offering.zone}`;
    const nodesIn = (option: NodeOption) =>
      (zoneCounts(request.state.claimsOf(pool)).get(option.offering.zone)?.length ?? 0) +
      (added.get(keyOf(option)) ?? 0);
    // The packer may have passed over a cheaper size on purpose, so its choice stands if the node got just its pods.
    const sizes = buyer.sizesOf(node);
    const podCount = [...buyer.simulation.loadOf(node).pods.values()].flat().length;
    const stands = podCount === node.podCount && minValuesOf(pool).length === 0;
    const size = (stands ? node.option : (sizes[0] ?? node.option)).instanceType;
    const [first = node.option, ...inOtherZones] = sizes.filter(({ instanceType }) => instanceType === size);
    buyer.resize(
      node,
      inOtherZones.reduce((a, b) => (nodesIn(b) < nodesIn(a) ? b : a), first),
    );
    added.set(keyOf(node.option), (added.get(keyOf(node.option)) ?? 0) + 1);
  }
  // Only now is it known how much of the limits is left for falling back on larger sizes.
  return new Map(buyer.nodes.map((node) => [node, claimFor(buyer, request, node)]));
}

function claimFor(buyer: Buyer, request: SchedulingRequest, node: PlannedNode): PlannedClaim {
  const { pool, template } = node.kind;
  const { instanceType, offering } = node.option;
  const load = buyer.simulation.loadOf(node);
  const pods = [...load.pods.values()].flat();
  const { sizes, isRelaxed } = sizesToList(buyer, request, node);
  const permitted = widen(buyer, request, node, sizes);

  const draft = draftClaim(pool, template.choice, {
    [Annotation.preferredZone]: offering.zone,
    [MIN_VALUES_RELAXED]: String(isRelaxed),
  });
  const narrowed = [Label.instanceType, Label.zone, Label.capacityType].map((key): Requirement => {
    const values = [...new Set(permitted.flatMap((option) => option.label(key) ?? []))];
    const least = Math.max(0, ...draft.spec.requirements.map((each) => (each.key === key && each.minValues) || 0));
    return { key, operator: "In", values, ...(least > 0 && { minValues: Math.min(least, values.length) }) };
  });
  const others = draft.spec.requirements.filter(({ key }) => !narrowed.some((each) => each.key === key));

  const own = [...load.pods].reduce((total, [group, { length }]) => addTo(total, group.requests, length), {});
  const needed = addTo({ ...own }, node.option.overhead);
  // Launch holds a size's estimate against this, and must not refuse one that is known to have more.
  const requests = Object.entries(needed)
    .map(
      ([resource, amount]) =>
        [resource, Math.min(amount, ...sizes.map((it) => it.instanceType.allocatable[resource] ?? 0))] as const,
    )
    .filter(([, amount]) => amount > 0);

  const spec = {
    ...draft.spec,
    requirements: [...others, ...narrowed],
    resources: { requests: formatResources(Object.fromEntries(requests)) },
  };
  const dearest = Math.max(...permitted.map((option) => option.offering.price ?? NaN));
  return {
    kind: "new",
    pool,
    claim: withNominations({ ...draft, spec }, pods),
    instanceType,
    zone: offering.zone,
    capacityType: offering.capacityType,
    hourlyPrice: offering.price,
    maxHourlyPrice: Number.isNaN(dearest) ? undefined : dearest,
    pods,
  };
}

/** The planned size, and those that launch may try after it in the same zone. */
function sizesToList(buyer: Buyer, { options }: SchedulingRequest, node: PlannedNode) {
  const { pool, template } = node.kind;
  const planned = node.option;
  const isFallback = (option: NodeOption) =>
    option.offering.zone === planned.offering.zone && byPreference(planned, option) < 0;
  const candidates = [planned, ...buyer.holders(node).filter(isFallback)];
  const { needed, unmet } = coverMinValues(pool, template, candidates);

  const { limits } = buyer;
  const returned = limits.usesOf(pool, planned);
  const isWithin = (option: NodeOption, margin: number) =>
    costOf(option) <= costOf(planned) * (1 + margin) &&
    (option.offering.price === undefined) === (planned.offering.price === undefined) &&
    !limits.exceededBy(pool, option, returned);
  const sizes = [planned];
  for (const option of candidates.slice(1)) {
    const margin = options?.priceMargin ?? (sizes.length < FEWEST_SIZES ? WIDEST_MARGIN : PRICE_MARGIN);
    if (needed.has(option) || (sizes.length < MOST_SIZES && isWithin(option, margin))) sizes.push(option);
  }

  // Should every claim fall back on its largest size, the pool must still be within its limits.
  const most = new Map<Limit, number>();
  for (const [limit, amount] of sizes.flatMap((option) => limits.usesOf(pool, option))) {
    most.set(limit, Math.max(most.get(limit) ?? 0, amount));
  }
  const isOfPool = ([{ reason }]: readonly [Limit, number]) => reason === "Limits";
  limits.take(returned.filter(isOfPool), -1);
  limits.take([...most].filter(isOfPool));
  return { sizes, isRelaxed: unmet !== undefined };
}

/** Adds the other zones, and then on-demand to spot, as far as every listed size would do there too. */
function widen(
  buyer: Buyer,
  { mayLaunch, options }: SchedulingRequest,
  node: PlannedNode,
  sizes: NodeOption[],
): NodeOption[] {
  const { pool, template } = node.kind;
  const planned = node.option;
  const { pods, demand } = buyer.simulation.loadOf(node);
  const groups = [...pods.keys()];
  const domains = [...new Set(groups.flatMap((group) => wideDomainsOf(buyer.simulation.topology.rulesOf(group))))];
  const filters = [...new Map(groups.map((group) => [group.filter.id + JSON.stringify(group.ports), group])).values()];
  const dearest = Math.max(costOf(planned) * (1 + (options?.priceMargin ?? Infinity)), ...sizes.map(costOf));
  const wouldDo = (option: NodeOption) =>
    domains.every((each) => each.of(option) === each.of(planned)) &&
    holds(option.free, demand) &&
    holdsDaemons(option) &&
    filters.every((group) => suitsAsWell(group, option, planned)) &&
    !(costOf(option) > dearest) &&
    (mayLaunch?.(option, pool) ?? true);

  const all = sizes.flatMap(({ instanceType }) => template.bySize.get(instanceType) ?? []);
  const { zone, capacityType } = planned.offering;
  const ofType = all.filter(({ offering }) => offering.capacityType === capacityType);
  // A regional node would be a new zone to every spread in the cluster, so it is never a mere fallback.
  const zones = [...groupBy(ofType, ({ offering }) => offering.zone)]
    .filter(([other, there]) => other === zone || (other !== NO_ZONE && there.every(wouldDo)))
    .map(([other]) => other);
  const inZones = all.filter(({ offering }) => zones.includes(offering.zone));
  const onDemand = inZones.filter(({ offering }) => offering.capacityType !== capacityType);
  const mayFallBack =
    capacityType === "spot" && onDemand.every((option) => wouldDo(option) && byPreference(planned, option) < 0);
  return mayFallBack ? inZones : inZones.filter(({ offering }) => offering.capacityType === capacityType);
}

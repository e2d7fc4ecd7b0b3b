// What the pods of a cluster's agent pools would cost at rest on NodePools.

import { Label } from "../../api/names.ts";
import type { Node, NodeClaim, NodePool, Pod } from "../../api/objects.ts";
import { isDeleting, keyOf, namesOf } from "../../api/objects.ts";
import { ownerKeyOf } from "../../api/pods.ts";
import type { ClusterState } from "../../model/cluster-state.ts";
import { isSpot, poolNameOf } from "../../model/cluster-state.ts";
import { asUnschedulable, isMovable, pendingPods } from "../../model/pods.ts";
import type { Policy } from "../../model/policy.ts";
import type { World } from "../../model/world.ts";
import { underRules } from "../../model/world.ts";
import { roundedSaving } from "../../planner/consolidation/cost.ts";
import type { Method } from "../../planner/planning.ts";
import { withoutLocalMounts } from "../../planner/pod-loss.ts";
import type { AksSettings } from "../../provider/aks-settings.ts";
import { skuLabel } from "../../provider/instance-types/labels.ts";
import { quotaUsedBy, withQuotaReturned } from "../../simulation/azure.ts";
import type { SimulatedEvent } from "../../simulation/types.ts";
import { DAY, SECOND } from "../../util/clock.ts";
import { groupBy } from "../../util/collections.ts";
import { count } from "../../util/words.ts";
import { describeCutOff, FORECAST_METHODS, forecast, whyPending } from "../forecast.ts";
import type { AgentPool, Replacement } from "./agent-pools.ts";
import { agentPoolsOf, BURSTABLE, capacityOf, withReplacements } from "./agent-pools.ts";
import { blocker, type MoveBlocker, Selectors, settingBlockers, workloadBlockers } from "./blockers.ts";
import { type AgentPoolItem, billing, type Price, percentsOf, today } from "./today.ts";

type Rules = Policy["rules"];
export type Prices = Record<"now" | Rules, Price>;

export interface NodeFill {
  /** Its agent pool or NodePool. */
  pool: string;
  size: string;
  vCpus: number;
  isSpot: boolean;
  requestedPercent: { cpu: number; memory: number };
}

export interface Assessment {
  items: AgentPoolItem[];
  /** Of the whole cluster, but for the nodes that stay and have no price. */
  hourlyPrice: Prices;
  /** What it would cost under our rules with one more kind of VM allowed in every general-purpose NodePool. */
  options: { allow: keyof typeof OPTIONS; hourlyPrice: Price }[];
  /** The nodes of the agent pools that move, and those of the NodePools afterwards. */
  nodes: Record<"now" | Rules, NodeFill[]>;
  blockers: MoveBlocker[];
  /** What the figures leave out. */
  warnings: string[];
}

/** The value that each adds to a requirement. */
const OPTIONS = {
  spot: [Label.capacityType, "spot"],
  arm64: [Label.arch, "arm64"],
  burstable: [skuLabel("family"), BURSTABLE],
} as const;

const WHOSE = { upstream: "Node Auto Provisioning", ours: "our controller" };

/** Enough to bring 3,000 pods to rest under either rules. Binding takes the part for each pod. */
const EFFORT = { base: 600_000, perPod: 30 };
/**
 * A drain takes one node after another, so Karpenter never sees all pods together, and buys more and smaller nodes. In
 * simulations that cost up to 16% more at rest. Six waves come close to it, at a bounded effort.
 */
const WAVES = 6;
const WAVE_MS = 30 * SECOND;
/** Nodes that were bought together leave our search little to find. */
const SEARCH_SHARE = 0.3;

export function assess(
  world: World,
  replacements: readonly Replacement[],
  { aks, withOptions = true }: { aks?: AksSettings; withOptions?: boolean } = {},
): Assessment {
  const { state, now } = world;
  const pools = agentPoolsOf(state);
  const moving = pools.filter(({ stays }) => !stays);
  const leaving = moving.flatMap(({ nodes }) => nodes);
  const [present, { billOf }] = [today(world), billing(world)];
  const applied = withReplacements(state, replacements, now);
  const selectors = new Selectors(applied, moving);
  const start = {
    ...world,
    state: cordoned(applied, leaving, selectors),
    market: withQuotaReturned(world.market, leaving),
  };
  const canSimulate = world.market !== "unknown" && leaving.length > 0;
  const run = (rules: Rules) => (canSimulate ? outcomeOf(underRules(start, rules), leaving) : undefined);
  const priceAfter = (outcome?: Outcome) =>
    leaving.length === 0 ? present.hourlyPrice : outcome?.billed ? billOf(outcome.billed) : null;

  const [upstream, ours] = [run("upstream"), run("ours")];
  const options =
    withOptions && ours ? optionsOf(underRules(start, "ours"), leaving, replacements, priceAfter(ours)) : [];
  const blockers = [
    ...(aks ? settingBlockers(aks, pools) : []),
    ...quotaBlockers(world, ours?.bought ?? []),
    ...strandedBlockers(ours, upstream),
    ...workloadBlockers(state, leaving, selectors, now),
  ];
  const fillsAfter = (outcome?: Outcome) =>
    outcome?.bought.map((node) => fillOf(outcome.state, poolNameOf(node) ?? "", node, world)) ?? [];
  return {
    items: present.items,
    hourlyPrice: { now: present.hourlyPrice, upstream: priceAfter(upstream), ours: priceAfter(ours) },
    options,
    nodes: {
      now: moving.flatMap(({ name, nodes }) => nodes.map((node) => fillOf(state, name, node, world))),
      upstream: fillsAfter(upstream),
      ours: fillsAfter(ours),
    },
    blockers: blockers.sort((a, b) => a.severity.localeCompare(b.severity) || a.object.localeCompare(b.object)),
    warnings: [
      ...present.warnings,
      ...gapsIn(world, pools),
      ...new Set([upstream, ours].flatMap((outcome) => outcome?.cutOff ?? [])),
    ],
  };
}

function gapsIn({ state, market }: World, pools: readonly AgentPool[]): string[] {
  const pending = pendingPods(state).length;
  const onSystem = pools
    .flatMap(({ stays, nodes }) => (stays === "system pool" ? nodes : []))
    .flatMap((node) => state.podsOn(node))
    .filter((pod) => isMovable(pod) && pod.metadata.namespace !== "kube-system").length;
  const gaps: [applies: unknown, message: string][] = [
    [
      onSystem,
      `system pools stay as they are, with ${count(onSystem, "pod")} from outside kube-system; move those to a user pool to have them assessed`,
    ],
    [pending, `the figures leave out ${count(pending, "pending pod")}`],
    [market !== "unknown" && !market.quota, "Azure's quota was not read, so it was not checked"],
  ];
  return gaps.flatMap(([applies, message]) => (applies ? message : []));
}

/** The cluster with every blocker fixed, and the nodes cordoned. A pod that is pending today is in neither price. */
function cordoned(applied: ClusterState, leaving: readonly Node[], selectors: Selectors): ClusterState {
  const state = withoutLocalMounts(applied);
  const names = new Set(namesOf(leaving));
  const pods = state.pods.flatMap((pod): Pod[] => {
    const { metadata, spec } = pod;
    if (!spec?.nodeName || !names.has(spec.nodeName)) return spec?.nodeName ? [pod] : [];
    const fixed = { ...metadata, managedFields: undefined, deletionTimestamp: undefined };
    return isMovable(pod) ? [{ ...pod, metadata: fixed, spec: selectors.fixed(spec) }] : [];
  });
  const daemonSets = state.daemonSets.map(({ spec, ...rest }) => ({
    ...rest,
    spec: spec?.template.spec
      ? { ...spec, template: { ...spec.template, spec: selectors.fixed(spec.template.spec) } }
      : spec,
  }));
  const nodes = [...state.nodes.values()].map((node) =>
    names.has(keyOf(node)) ? { ...node, spec: { ...node.spec, unschedulable: true } } : node,
  );
  // A PDB that can allow an eviction sets only the pace.
  return state.with({ pods, daemonSets, nodes, pdbs: [] });
}

/** Each pod keeps its name, and one without a controller is taken to be created again. */
const drainOf = ({ state }: World, leaving: readonly Node[], waves: number): SimulatedEvent[] =>
  leaving.flatMap((node, at) => {
    const afterMs = Math.floor((at * waves) / leaving.length) * WAVE_MS;
    const pods = state
      .podsOn(node)
      .map((pod) => asUnschedulable({ ...pod, spec: pod.spec && { ...pod.spec, nodeName: undefined } }));
    return [
      { afterMs, type: "apply", lists: { pods } },
      { afterMs, type: "delete", kind: "nodes", name: keyOf(node) },
    ];
  });

interface Outcome {
  state: ClusterState;
  bought: Node[];
  /** All nodes, with the agent nodes that would have to stay for stranded pods. Unknown if the drain did not end. */
  billed?: Node[];
  stranded: { pod: Pod; why(): string }[];
  cutOff?: string;
}

const waitingIn = ({ pods }: ClusterState) => pods.filter((pod) => !pod.spec?.nodeName && !isDeleting(pod));

function outcomeOf(start: World, leaving: readonly Node[]): Outcome {
  // Only the end counts here, and searching between moves alone gets there with far fewer searches.
  // If the run is cut off, the last such moment stands in for the end.
  let calm: ClusterState | undefined;
  const consolidation: Method = (planning, out) => {
    const { state } = planning;
    const isBusy = (claim: NodeClaim) => !state.isInitialized(claim) || state.isLeaving(claim);
    if (leaving.some((node) => state.nodes.has(keyOf(node))) || state.claims.some(isBusy)) return undefined;
    if (!calm || waitingIn(state).length <= waitingIn(calm).length) calm = state;
    return FORECAST_METHODS.consolidation(planning, out);
  };
  const policy = {
    ...start.policy,
    consolidationValidationMs: 0,
    searchEffort: SEARCH_SHARE * start.policy.searchEffort,
  };
  const timeline = forecast({ ...start, policy }, drainOf(start, leaving, WAVES), {
    forMs: DAY,
    effort: EFFORT.base + EFFORT.perPod * start.state.pods.length,
    methods: { ...FORECAST_METHODS, consolidation },
  });
  const isCutOff = timeline.end === "effort";
  const state = (isCutOff && calm) || timeline.world.state;
  const [why, waiting] = [whyPending(timeline), groupBy(waitingIn(state), ownerKeyOf)];
  const moved = groupBy(
    leaving.flatMap((node) => start.state.podsOn(node)),
    ownerKeyOf,
  );
  // A pod that was evicted again has another name by now, so any of its workload's pods stands for it.
  const stranded = [...waiting].flatMap(([owner, pods]) =>
    pods.map((pod, at) => {
      const own = moved.get(owner) ?? [];
      return { pod: own.find((each) => keyOf(each) === keyOf(pod)) ?? own[at] ?? pod, why: () => why(pod) };
    }),
  );
  const kept = leaving.filter((node) => stranded.some(({ pod }) => pod.spec?.nodeName === keyOf(node)));
  return {
    state,
    bought: [...state.nodes.values()].filter((node) => !start.state.nodes.has(keyOf(node))),
    billed: isCutOff && !calm ? undefined : [...state.nodes.values(), ...kept],
    stranded: isCutOff && !calm ? [] : stranded,
    cutOff: isCutOff
      ? `the price with ${WHOSE[start.policy.rules]} leaves out ${describeCutOff(timeline, start.now)}; consolidation may lower it further`
      : undefined,
  };
}

/** Each changes the price at rest by as much as it changes that of the first purchase, which takes far less time to find. */
function optionsOf(
  start: World,
  leaving: readonly Node[],
  replacements: readonly Replacement[],
  atRest: Price,
): Assessment["options"] {
  const [before, names] = [[...start.state.pools.values()], namesOf(replacements.map(({ nodePool }) => nodePool))];
  const firstPurchase = (pools: NodePool[]) =>
    forecast({ ...start, state: start.state.with({ pools }) }, drainOf(start, leaving, 1), { forMs: 0 }).hourlyPrice;
  const usual = firstPurchase(before);
  return (Object.keys(OPTIONS) as (keyof typeof OPTIONS)[]).flatMap((allow) => {
    const after = before.map((pool) => (names.includes(keyOf(pool)) ? allowing(pool, OPTIONS[allow]) : pool));
    if (after.every((pool, at) => pool === before[at])) return [];
    return { allow, hourlyPrice: roundedSaving((atRest ?? NaN) - Math.max(usual - firstPurchase(after), 0)) ?? null };
  });
}

function strandedBlockers(ours?: Outcome, upstream?: Outcome): MoveBlocker[] {
  const [underOurs, underUpstream] = [ours, upstream].map((it) =>
    groupBy(it?.stranded ?? [], ({ pod }) => ownerKeyOf(pod)),
  );
  return [...new Map([...(underUpstream ?? []), ...(underOurs ?? [])])].map(([object, stranded]) => {
    const why = stranded[0]?.why() ?? "";
    const only = underOurs?.has(object) ? "ours" : "upstream";
    const whose = underOurs?.has(object) && underUpstream?.has(object) ? "" : ` with ${WHOSE[only]}`;
    const isQuota = /quota/i.test(why);
    const texts: [string, string] = [
      `${count(stranded.length, "pod")} would get no node${whose}, so the price keeps the present ones: ${why}`,
      isQuota ? "ask Azure for more quota" : "change the pod's rules, or widen a NodePool",
    ];
    return blocker(
      "blocks",
      isQuota ? "Quota" : "Unschedulable",
      object,
      texts,
      stranded.map(({ pod }) => pod),
    );
  });
}

/** Only a general-purpose NodePool has a requirement on the family. */
function allowing(pool: NodePool, [key, value]: readonly [string, string]): NodePool {
  const { template } = pool.spec;
  const { requirements: before } = template.spec;
  const allowed = (wanted: string) => before.find((each) => each.key === wanted)?.values;
  if (!allowed(skuLabel("family")) || allowed(key)?.includes(value)) return pool;
  // Azure sells few burstable sizes as spot.
  if (value === BURSTABLE && allowed(Label.capacityType)?.includes("spot")) return pool;
  const requirements = before.map((it) => (it.key === key ? { ...it, values: [...(it.values ?? []), value] } : it));
  return { ...pool, spec: { ...pool.spec, template: { ...template, spec: { ...template.spec, requirements } } } };
}

const sizeOf = (market: World["market"], { metadata }: Node) =>
  market === "unknown" ? undefined : market.sizes.find(({ name }) => name === metadata.labels?.[Label.instanceType]);

const fillOf = (state: ClusterState, pool: string, node: Node, { market }: World): NodeFill => ({
  pool,
  size: node.metadata.labels?.[Label.instanceType] ?? "",
  vCpus: sizeOf(market, node)?.vCpus ?? capacityOf(node).cpu ?? 0,
  isSpot: isSpot(node),
  requestedPercent: percentsOf(state, [node]),
});

/** A drained agent node counts against the quota until its agent pool is scaled down. */
function quotaBlockers({ market }: World, bought: readonly Node[]): MoveBlocker[] {
  if (market === "unknown") return [];
  return [...quotaUsedBy(market, bought)].flatMap(([name, needed]) => {
    const { used = 0, limit = Infinity } = market.quota?.get(name) ?? {};
    const texts: [string, string] = [
      `the new nodes need ${needed} vCPUs, and only ${Math.max(limit - used, 0)} of ${limit} are free while the agent nodes run`,
      `raise it to ${used + needed}, or delete each agent node before you drain the next`,
    ];
    return used + needed > limit ? blocker("risk", "Quota", `Quota ${name}`, texts) : [];
  });
}

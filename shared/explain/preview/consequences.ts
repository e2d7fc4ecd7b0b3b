// What a change means for pods, for the clock and for the bill: the cluster at rest with it, against the cluster at rest without.

import { isDeepStrictEqual } from "node:util";
import { Label } from "../../api/names.ts";
import type { NodeClaim, NodePool } from "../../api/objects.ts";
import { isDeleting, keyOf, namesOf } from "../../api/objects.ts";
import { pathOf, workloadOf } from "../../api/pods.ts";
import type { Blocker } from "../../model/blocker.ts";
import { kindOfBlocker } from "../../model/blocker.ts";
import type { ClusterState } from "../../model/cluster-state.ts";
import { poolNameOf } from "../../model/cluster-state.ts";
import { PLURALS, SCHEDULING_KINDS } from "../../model/kinds.ts";
import type { World } from "../../model/world.ts";
import { podBlockers } from "../../planner/blockers.ts";
import { allowanceOf } from "../../planner/budgets/allowance.ts";
import { roundedSaving } from "../../planner/consolidation/cost.ts";
import { RECENT_MOVES_ANNOTATION } from "../../planner/consolidation/recent-moves.ts";
import { decide } from "../../planner/decide.ts";
import { isConsolidation } from "../../planner/disruptions.ts";
import { podsToMove } from "../../planner/placement.ts";
import type { DisruptionCause } from "../../planner/removal.ts";
import { hasNoRoomToRoll } from "../../planner/roll.ts";
import type { NodeStatus } from "../../planner/status.ts";
import { billIn } from "../../scheduling/prices.ts";
import { ENOUGH_DOMAINS } from "../../scheduling/separation.ts";
import { applying } from "../../simulation/manifests.ts";
import type { NodeTimes } from "../../simulation/times.ts";
import { nodeTimes } from "../../simulation/times.ts";
import type { SimulationLimits, Timeline, WorkloadCourse } from "../../simulation/types.ts";
import { MINUTE, SECOND, timestamp } from "../../util/clock.ts";
import { groupBy, sum } from "../../util/collections.ts";
import { merged } from "../../util/json.ts";
import { count } from "../../util/words.ts";
import { bufferReports } from "../buffers.ts";
import { describeCutOff, entriesOf, evictionsIn, FORECAST_METHODS, forecast } from "../forecast.ts";
import type { Changes } from "./edits.ts";
import type { Outcomes } from "./outcomes.ts";
import { settledBefore } from "./settled.ts";
import { type Runs, type StrandedPod, strandedPods } from "./stranded.ts";

export interface DownWorkload {
  /** `namespace/Kind/name`. A pod that nothing would create again is a workload of the kind `Pod`. */
  workload: string;
  /** The same, but a Deployment is named by itself and not by its ReplicaSet. */
  owner: string;
  pods: number;
  until: "Restarted" | "RoomIsFound" | "Recreated";
}

export interface Hold {
  kind: string;
  name: string;
  message: string;
  claims: string[];
  /** Whether a `terminationGracePeriod` ends the wait, by deleting the pods. */
  isOverridden: boolean;
}

export interface RollSchedule {
  nodePool: string;
  /** Null when the budgets or `limits.nodes` never let the roll end. */
  waves: number | null;
  waveSeconds: number;
  assumed: NodeTimes["assumed"];
  /** Null also while a pod, a PDB or the pool holds it. */
  finishes: string | null;
}

export interface Unchecked {
  subject: "pods" | "stranded" | "hourlyPrice" | "images" | "simulation" | "buffers";
  message: string;
}

export interface WorkloadEffect {
  /** `namespace/Kind/name`. */
  workload: string;
  evictions: number;
  /** It has no pod on a spot node without the change, and has one with it. */
  movesToSpot: boolean;
  /** It has pods in fewer zones, or on fewer nodes, counted up to three. */
  losesSpread: boolean;
}

export interface Consequences {
  stranded: StrandedPod[];
  down: DownWorkload[];
  holds: Hold[];
  /** Those of today's claims that consolidation removes only with the change. Undefined where that cannot be simulated. */
  consolidated: string[] | undefined;
  /** Beyond those that come without the change. */
  evictions: number;
  workloads: WorkloadEffect[];
  /** Now, and at rest with and without the change. */
  hourlyPrice: Record<"before" | "after" | "baseline", number | null>;
  /** The same for the managed OS disks. */
  diskHourlyPrice: Consequences["hourlyPrice"];
  rolls: RollSchedule[];
  /** When the last node should be gone. Null when none is removed, or when no end is in sight. */
  finishes: string | null;
  unchecked: Unchecked[];
}

/** The two runs, and what the change was meant to take. */
interface Comparison extends Runs {
  outcomes: Outcomes;
}

export function consequencesOf(start: World, changes: Changes, outcomes: Outcomes): Consequences {
  const { state, market, now } = start;
  const going = [...outcomes.replaced.map(({ claim }) => claim), ...outcomes.removed.flatMap(({ claims }) => claims)];
  const applied = applying(outcomes.after, changes.workloads ?? []);
  const deletions = (changes.deletions ?? []).filter(({ kind }) => kind === "NodePool");
  const given = (kind: string) => (changes.workloads ?? []).flatMap((each) => (each.kind === kind ? each.object : []));
  const buffers = given("CapacityBuffer").map(keyOf);
  const mayMatter =
    going.length + applied.events.length + buffers.length + given("PodTemplate").length > 0 ||
    (changes.overlays ?? []).some(({ live, next }) => !isDeepStrictEqual(live?.spec, next?.spec)) ||
    changes.proposals.some(({ kind, live, edits }) => kind === "NodePool" && (!live || edits.length > 0));
  const unread = mayMatter ? SCHEDULING_KINDS.filter((kind) => !state.knows(kind)) : [];
  const isSimulated = mayMatter && state.knows("pods") && state.knows("nodes");

  const events = [
    ...applied.events,
    ...outcomes.removed
      .filter(({ nodePool }) => deletions.some(({ name }) => name === nodePool))
      .flatMap(({ claims }) =>
        namesOf(claims).map((name) => ({ afterMs: 0, type: "delete", kind: "claims", name }) as const),
      ),
  ];
  const withChange = isSimulated ? forecast({ ...start, state: withoutBackoffs(applied.state) }, events) : undefined;
  const limits = !withChange ? { forMs: 0, methods: {} } : withChange.end === "effort" ? asFarAs(withChange, now) : {};
  const baseline = forecast({ ...start, state: withoutBackoffs(settledBefore(state, changes, now)) }, [], limits);
  const changed = withChange ?? baseline;
  const comparison = { start, changed, baseline, outcomes };

  const left = isSimulated ? going.flatMap((claim) => changed.world.state.claim(keyOf(claim)) ?? []) : [];
  const { nodes } = decide(changed.world, []);
  const stranded = isSimulated ? strandedPods(comparison, left, nodes) : [];
  const isCutOff = isSimulated && [changed, baseline].some(({ end }) => end === "effort");
  const goneAt = new Map(entriesOf(changed, "gone").map(({ claim, at }) => [keyOf(claim), at]));
  const endOf = (claims: readonly NodeClaim[]) => {
    const last = Math.max(...claims.map((claim) => goneAt.get(keyOf(claim)) ?? Infinity));
    return Number.isFinite(last) ? timestamp(Math.ceil(last / MINUTE) * MINUTE) : null;
  };
  const workloads = workloadEffects(comparison);
  const { unpriced, hourlyPrice, diskHourlyPrice } = pricesCompared(comparison, isSimulated ? !isCutOff : !mayMatter);
  const moved = podsToMove(state, going).length;
  const isDoubtful =
    market === "unknown" && (stranded.length > 0 || entriesOf(changed, "launched").length > 0) && moved > 0;
  const unchecked = (subject: Unchecked["subject"], applies: boolean, message: string) =>
    applies ? [{ subject, message }] : [];
  return {
    stranded: market === "unknown" ? [] : stranded.sort((a, b) => (a.pod < b.pod ? -1 : 1)),
    down: downWorkloads(comparison),
    holds: holdsOf(comparison, going, left, nodes),
    consolidated: isSimulated && market !== "unknown" ? newlyConsolidated(comparison, going) : undefined,
    evictions: sum(workloads, ({ evictions }) => evictions),
    workloads,
    hourlyPrice,
    diskHourlyPrice,
    rolls: isSimulated && !isCutOff ? rollsOf(comparison, endOf) : [],
    finishes: endOf(going),
    unchecked: [
      ...unchecked(
        "pods",
        unread.length > 0,
        `what happens to pods, in full: you may not list ${unread.map((kind) => PLURALS[kind]).join(", ")}`,
      ),
      ...unchecked(
        "stranded",
        isDoubtful,
        `whether new nodes would take the ${count(moved, "pod")} of those that are removed`,
      ),
      ...(isSimulated && buffers.length > 0 ? buffersLeftOut({ ...start, state: applied.state }, buffers) : []),
      ...unchecked("simulation", isCutOff, describeCutOff(changed.end === "effort" ? changed : baseline, now)),
      ...unchecked("hourlyPrice", hourlyPrice.before === null, "the hourly price, as not every node has a known price"),
      ...unchecked(
        "hourlyPrice",
        hourlyPrice.before !== null && unpriced > 0,
        `the price of ${count(unpriced, "node")}, left out of all figures`,
      ),
    ],
  };
}

/** For the run without the change: it need only account for what the other did before it was cut off. */
function asFarAs(changed: Timeline, from: number): Partial<SimulationLimits> {
  const { consolidation: _, ...others } = FORECAST_METHODS;
  const hasConsolidated = entriesOf(changed, "deleted").some(({ cause }) => isConsolidation(cause as DisruptionCause));
  return { forMs: changed.world.now - from, methods: hasConsolidated ? FORECAST_METHODS : others };
}

/** Those of the named CapacityBuffers whose room is not all in the price. */
function buffersLeftOut(world: World, keys: readonly string[]): Unchecked[] {
  return bufferReports(world).flatMap((buffer) => {
    const { namespace, name, isIgnored, pods, podsPlaced, schedule } = buffer;
    const key = `${namespace}/${name}`;
    const why =
      isIgnored || podsPlaced < pods ? buffer.message : schedule && pods === 0 && "its schedule is closed now";
    return why && keys.includes(key)
      ? { subject: "buffers", message: `the price of CapacityBuffer ${key}: ${why}` }
      : [];
  });
}

/** What consolidation leaves alone after a recent move, it does later. A change must not pass because of that. */
const withoutBackoffs = (state: ClusterState): ClusterState =>
  state.with({
    pools: [...state.pools.values()].map(
      (pool) => merged(pool, { metadata: { annotations: { [RECENT_MOVES_ANNOTATION]: null } } }) as NodePool,
    ),
  });

/** What still keeps a node at the end, and what kept one until its `terminationGracePeriod` ran out. */
function holdsOf(
  { start, changed }: Comparison,
  going: readonly NodeClaim[],
  left: readonly NodeClaim[],
  nodes: ReadonlyMap<string, NodeStatus>,
): Hold[] {
  const isLasting = (blocker: Blocker) =>
    !["Budget", "Unschedulable", "NodePoolValidationFailed"].includes(blocker.reason);
  const stays = new Set(changed.end === "effort" ? [] : namesOf(left));
  const found = going.flatMap((claim) => {
    const isOverridden = !stays.has(keyOf(claim)) && claim.spec.terminationGracePeriod !== undefined;
    const blockers = stays.has(keyOf(claim))
      ? (nodes.get(keyOf(claim))?.blockers.filter(isLasting) ?? [])
      : isOverridden || changed.end === "effort"
        ? podBlockers(start.state, claim, start.now)
        : [];
    return blockers.map((blocker) => ({ blocker, claim, isOverridden }));
  });
  const groups = groupBy(
    found,
    ({ blocker: { object, message }, isOverridden }) => `${object?.name} ${message} ${isOverridden}`,
  );
  return [...groups.values()].flatMap((group) =>
    group.slice(0, 1).map(({ blocker, isOverridden }) => ({
      kind: kindOfBlocker(blocker),
      name: blocker.object?.name ?? "",
      message: blocker.message,
      claims: namesOf(group.map(({ claim }) => claim)),
      isOverridden,
    })),
  );
}

function downWorkloads({ changed, baseline }: Comparison): DownWorkload[] {
  const isDown = (course?: WorkloadCourse) =>
    course !== undefined && course.ready.first > 0 && course.ready.fewest === 0 && course.replicas > 0;
  return [...changed.workloads]
    .filter(([key, course]) => isDown(course) && evictionsIn(changed).has(key) && !isDown(baseline.workloads.get(key)))
    .map(([key, { ready, pods }]): DownWorkload => {
      const until =
        pods.length === 0 ? "Recreated" : ready.last > 0 || changed.end === "effort" ? "Restarted" : "RoomIsFound";
      // Scripts know a Deployment here by its ReplicaSet.
      const [pod] = evictionsIn(changed).get(key) ?? [];
      return { workload: (pod && workloadOf(pod)) ?? pathOf(key), owner: pathOf(key), pods: ready.first, until };
    })
    .sort((a, b) => (a.workload < b.workload ? -1 : 1));
}

function workloadEffects({ changed, baseline }: Comparison): WorkloadEffect[] {
  const valuesOf = ({ workloads, world }: Timeline, key: string, label: string) =>
    new Set(
      workloads
        .get(key)
        ?.pods.flatMap(({ spec }) => world.state.nodes.get(spec?.nodeName ?? "")?.metadata.labels?.[label] ?? []),
    );
  return [...changed.workloads]
    .flatMap(([key, { replicas, pods }]) => {
      const evictions = (evictionsIn(changed).get(key)?.length ?? 0) - (evictionsIn(baseline).get(key)?.length ?? 0);
      if (evictions <= 0) return [];
      const [isOnSpot, wasOnSpot] = [changed, baseline].map((each) =>
        valuesOf(each, key, Label.capacityType).has("spot"),
      );
      const shrinks = (label: string) =>
        valuesOf(changed, key, label).size < Math.min(valuesOf(baseline, key, label).size, ENOUGH_DOMAINS, replicas);
      const losesSpread =
        pods.every(({ spec }) => spec?.nodeName) && pods.length > 0 && [Label.zone, Label.hostname].some(shrinks);
      return { workload: pathOf(key), evictions, movesToSpot: !!isOnSpot && !wasOnSpot, losesSpread };
    })
    .sort((a, b) => b.evictions - a.evictions || (a.workload < b.workload ? -1 : 1));
}

function newlyConsolidated({ start, changed, baseline }: Comparison, going: readonly NodeClaim[]): string[] {
  const anyway = new Set([...namesOf(going), ...entriesOf(baseline, "deleted").map(({ claim }) => keyOf(claim))]);
  return entriesOf(changed, "deleted")
    .filter(
      ({ claim, cause }) =>
        start.state.claim(keyOf(claim)) && !anyway.has(keyOf(claim)) && isConsolidation(cause as DisruptionCause),
    )
    .map(({ claim }) => keyOf(claim))
    .sort();
}

/** A new wave begins with each deletion that comes half a boot or more after the last wave began. */
function rollsOf({ changed, outcomes }: Comparison, endOf: (claims: NodeClaim[]) => string | null): RollSchedule[] {
  const { state, now } = changed.world;
  return [
    ...groupBy(
      outcomes.replaced.map(({ claim }) => claim),
      poolNameOf,
    ),
  ].map(([nodePool = "", claims]) => {
    const { startMs, drainMs, assumed } = nodeTimes(outcomes.after, nodePool);
    const names = new Set(namesOf(claims));
    const beginnings: number[] = [];

    for (const { at } of entriesOf(changed, "deleted").filter(({ claim }) => names.has(keyOf(claim)))) {
      if (at - (beginnings.at(-1) ?? -Infinity) >= startMs / 2) beginnings.push(at);
    }
    const gaps = beginnings.slice(1).map((at, index) => at - (beginnings[index] ?? at));
    const pool = state.pools.get(nodePool);
    const neverEnds =
      pool &&
      state.claimsOf(pool).some((claim) => names.has(keyOf(claim)) && !isDeleting(claim)) &&
      (allowanceOf(state, pool, "Drifted", now).limit === 0 || hasNoRoomToRoll(state, pool));
    return {
      nodePool,
      waves: neverEnds ? null : beginnings.length,
      waveSeconds: Math.round((gaps.length > 0 ? Math.min(...gaps) : startMs + drainMs) / SECOND),
      assumed,
      finishes: endOf(claims),
    };
  });
}

/** A claim without a price is in no figure, if it stays. */
function pricesCompared({ start, changed, baseline }: Comparison, isAtRest: boolean) {
  const billOf = (world: World, claims: readonly NodeClaim[]) => billIn({ ...world, market: start.market }, claims);
  const unpriced = billOf(start, start.state.claims).lines.flatMap(({ object, vm }) =>
    vm.price === undefined && !isDeleting(object) ? keyOf(object) : [],
  );
  const isKnown =
    start.market !== "unknown" &&
    (unpriced.length === 0 || unpriced.length < start.state.claims.length) &&
    unpriced.every((name) => changed.world.state.claim(name));
  const billFor = (world: World, counts: (claim: NodeClaim) => boolean) =>
    billOf(
      world,
      world.state.claims.filter((claim) => counts(claim) && !unpriced.includes(keyOf(claim))),
    );
  const before = billFor(start, (claim) => !isDeleting(claim));
  // A node that is blocked for good is paid for.
  const [after, without] = [changed, baseline].map(({ world }) =>
    !isAtRest
      ? undefined
      : changed === baseline
        ? before
        : billFor(world, ({ status }) => status?.providerID !== undefined),
  );
  const figures = (part: "hourlyPrice" | "diskHourlyPrice") => {
    const of = (bill?: typeof before) => (isKnown && bill ? roundedSaving(bill[part]) : undefined) ?? null;
    return { before: of(before), after: of(after), baseline: of(without) };
  };
  return {
    hourlyPrice: figures("hourlyPrice"),
    diskHourlyPrice: figures("diskHourlyPrice"),
    unpriced: unpriced.length,
  };
}

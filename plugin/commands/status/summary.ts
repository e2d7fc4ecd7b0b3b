import { findCondition, isTrue } from "../../../shared/api/conditions.ts";
import { Label } from "../../../shared/api/names.ts";
import { isHealthy } from "../../../shared/api/node-health.ts";
import { isDeleting, keyOf, type NodeClaim, type NodeClass, type NodePool } from "../../../shared/api/objects.ts";
import { billedFor, clusterBill } from "../../../shared/explain/cost/shares.ts";
import { type PoolSummary, summarizePools } from "../../../shared/explain/pool-summary.ts";
import { removingByCause } from "../../../shared/explain/removals.ts";
import { rollBlockers, troublesOf } from "../../../shared/explain/troubles.ts";
import { classStampOf } from "../../../shared/hash/stamp.ts";
import {
  type ClusterState,
  classNameOfPool,
  nodeNameOf,
  poolNameOf,
  replacedBy,
  stoppedWarnings,
} from "../../../shared/model/cluster-state.ts";
import { EVICTION_KINDS, unknownKinds } from "../../../shared/model/kinds.ts";
import { pendingPods } from "../../../shared/model/pods.ts";
import type { World } from "../../../shared/model/world.ts";
import { allowanceOf, describePace } from "../../../shared/planner/budgets/allowance.ts";
import { freezeWarnings } from "../../../shared/planner/budgets/freeze.ts";
import { roundedSaving } from "../../../shared/planner/consolidation/cost.ts";
import { decide } from "../../../shared/planner/decide.ts";
import { type ClaimDrift, driftOf } from "../../../shared/planner/drift/claim-drift.ts";
import { poolWarnings, uncomparableStamps } from "../../../shared/planner/drift/warnings.ts";
import type { NodeStatus } from "../../../shared/planner/status.ts";
import { requestedPercents } from "../../../shared/planner/utilization.ts";
import { describeImage, versionsOf } from "../../../shared/provider/images/ids.ts";
import { describePolicy, readPolicy } from "../../../shared/provider/images/policy.ts";
import { IMAGES_DEGRADED } from "../../../shared/provider/images/resolve.ts";
import { groupBy, pick } from "../../../shared/util/collections.ts";
import { count } from "../../../shared/util/words.ts";

export type Summary = ReturnType<typeof summarize>;
export type Status = ReturnType<typeof priced>;

/** Counts, and what needs attention. The fields behind drift are left to `drift`, so no spec is searched for. */
export function summarize(world: World) {
  const { state, now } = world;
  const claims = state.claims.map((claim) => driftOf(state, claim));
  const byClass = groupBy(claims, ({ claim }) => state.classNameOf(claim));
  const drifted = claims.filter((each) => each.drifted);
  const pools = [...state.pools.values()];
  const summaries = summarizePools(world);
  const unclaimed = state.unclaimedNodes.length;
  return {
    world,
    mode: state.ownership.mode,
    because: state.ownership.reason,
    pendingPods: state.knows("pods") ? pendingPods(state).length : null,
    problems: troublesOf(state, summaries, now),
    classes: [...state.classes].map(([name, nodeClass]) => classSummary(nodeClass, byClass.get(name)?.length ?? 0)),
    pools: summaries.flatMap((each) => (each.pool ? poolRow(world, each.pool, each) : [])),
    images: imagesInUse(claims),
    nodes: claims.length,
    outsidePools: claims.filter(({ claim }) => !state.poolOf(claim)).length,
    drifted: drifted.length,
    driftReasons: tally(drifted.flatMap(({ causes }) => [...new Set(causes.map(({ reason }) => reason))])),
    /** By cause, the claims that are being replaced or deleted. */
    removing: removingByCause(state, now),
    warnings: [
      ...stoppedWarnings(state.ownership),
      ...unknownKinds(state, EVICTION_KINDS),
      ...[...state.classes.values()].flatMap(classWarnings),
      ...pools.flatMap((pool) => poolWarnings(state, pool)),
      ...pools.flatMap((pool) => freezeWarnings(pool, now)),
      ...(unclaimed > 0 ? [`${count(unclaimed, "Node runs", "Nodes run")} without a NodeClaim; see doctor leaks`] : []),
      ...uncomparableStamps(state, state.claims),
    ],
  };
}

const tally = (words: string[]) =>
  Object.fromEntries([...groupBy(words.toSorted(), String)].map(([word, all]) => [word, all.length]));

/** Null unless the price of each VM is known. */
const priceOf = (world: World, claims: readonly NodeClaim[]) => billedFor(world, claims.filter(hasVm)).hourlyPrice;

const hasVm = ({ status }: NodeClaim) => status?.providerID !== undefined;

/** `world` is the summary's, with the market. */
export function priced(summary: Summary, world: World) {
  const byPool = groupBy(world.state.claims, poolNameOf);
  const pools = summary.pools.map((row) => ({ ...row, hourlyPrice: priceOf(world, byPool.get(row.nodePool) ?? []) }));
  const total = (priceOf(world, world.state.claims) ?? NaN) + clusterBill(world).unusedHourlyPrice;
  return { ...summary, world, pools, hourlyPrice: roundedSaving(total) ?? null };
}

export const documentOf = ({ world: _, pools, warnings, ...rest }: Status) => ({
  items: pools,
  ...rest,
  warnings: [
    ...warnings,
    ...pools.flatMap(({ nodePool, problem }) =>
      problem ? `NodePool ${nodePool} is not doing its job: ${problem.message}` : [],
    ),
  ],
});

/** How much of these nodes' CPU and memory is requested, in percent. The state must have all their pods. */
export function fillOf(state: ClusterState, claims: readonly NodeClaim[]): { cpu?: number; memory?: number } {
  const nodes = state.knows("pods") ? claims.flatMap((claim) => state.nodeOf(claim) ?? []) : [];
  return Object.fromEntries(requestedPercents(state, nodes));
}

export const nodeRows = (world: World) =>
  [...decide(world, []).nodes.values()].map((status) => {
    const { labels = {} } = status.claim.metadata;
    return {
      name: nodeNameOf(status.claim),
      size: labels[Label.instanceType],
      zone: labels[Label.zone],
      isSpot: labels[Label.capacityType] === "spot",
      hourlyPrice: hasVm(status.claim) ? priceOf(world, [status.claim]) : null,
      fill: fillOf(world.state, [status.claim]),
      state: stateOf(world.state, status),
    };
  });

/** In the words of `why`. */
function stateOf(state: ClusterState, { claim, phase, cause, blockers }: NodeStatus): string {
  if (phase !== "staying")
    return `${blockers.length > 0 && phase === "waiting" ? "blocked" : phase} (${cause ?? "deleted"})`;
  if (!state.isInitialized(claim)) return "starting";
  return state.knows("nodes") && !isHealthy(state.nodeOf(claim)) ? "unhealthy" : "ready";
}

const classSummary = (nodeClass: NodeClass, nodes: number) => ({
  name: nodeClass.metadata.name,
  ready: findCondition(nodeClass, "Ready")?.status ?? "Unknown",
  imageFamily: nodeClass.spec?.imageFamily ?? null,
  kubernetesVersion: nodeClass.status?.kubernetesVersion ?? null,
  imageVersions: versionsOf(nodeClass.status?.images),
  imagePolicy: describePolicy(readPolicy(nodeClass.metadata.annotations).policy) ?? null,
  hash: classStampOf(nodeClass)?.hash ?? null,
  hashVersion: classStampOf(nodeClass)?.version ?? null,
  nodes,
});

function poolRow({ state, now }: World, pool: NodePool, summary: PoolSummary) {
  const { claims, drifted, frozen, problem } = summary;
  const allowance = allowanceOf(state, pool, "Drifted", now);
  const isReady = (claim: NodeClaim) =>
    state.knows("nodes") ? isTrue(state.nodeOf(claim), "Ready") : isTrue(claim, "Initialized");
  const labelOf = (key: string) => claims.filter(hasVm).flatMap(({ metadata }) => metadata.labels?.[key] ?? []);
  const [vms, { spot = 0 }] = [claims.filter(hasVm).length, tally(labelOf(Label.capacityType))];
  const driftedNames = new Set(drifted.map(({ claim }) => keyOf(claim)));
  // A replacement counts only once its old node has been removed, or the roll would seem to grow.
  const upToDate = claims.filter(
    (claim) =>
      state.isInitialized(claim) &&
      !isDeleting(claim) &&
      ![keyOf(claim), ...replacedBy(claim)].some((name) => driftedNames.has(name)),
  );
  const blockedBy = rollBlockers(summary).map((blocker) => pick(blocker, ["reason", "message", "since"]));
  return {
    nodePool: pool.metadata.name,
    nodeClass: classNameOfPool(pool) ?? null,
    replicas: pool.spec.replicas ?? null,
    nodes: claims.length,
    ready: claims.filter(isReady).length,
    zones: tally(labelOf(Label.zone)),
    spotPercent: vms > 0 ? Math.round((100 * spot) / vms) : null,
    drifted: drifted.length,
    driftAllowed: allowance.allowed,
    pace: describePace(allowance, now),
    frozen,
    roll: drifted.length > 0 ? { upToDate: upToDate.length, blockedBy } : null,
    problem: pick(problem, ["reason", "message"]) ?? null,
  };
}

function imagesInUse(claims: ClaimDrift[]) {
  const launched = claims.filter(({ claim }) => claim.status?.imageID);
  const images = [...groupBy(launched, ({ claim }) => claim.status?.imageID ?? "")].map(([imageID, users]) => ({
    imageID,
    imageDefinition: describeImage(imageID)?.definition ?? imageID,
    version: describeImage(imageID)?.version ?? null,
    nodes: users.length,
    outdated: users.filter(({ causes }) => causes.some(({ reason }) => reason === "ImageDrift")).length,
  }));
  return images.sort((a, b) => a.imageID.localeCompare(b.imageID, "en", { numeric: true }));
}

function classWarnings(nodeClass: NodeClass): string[] {
  const troubles = (nodeClass.status?.conditions ?? []).filter(({ type, status }) =>
    type === IMAGES_DEGRADED ? status === "True" : status === "False" && type !== "Ready",
  );
  return troubles.map(
    ({ type, status, reason, message }) =>
      `AKSNodeClass ${nodeClass.metadata.name} has ${type}=${status}: ${message || reason}`,
  );
}

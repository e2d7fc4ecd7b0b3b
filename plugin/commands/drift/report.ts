import { findCondition } from "../../../shared/api/conditions.ts";
import type { NodeClaim } from "../../../shared/api/nodeclaim.ts";
import { isDeleting } from "../../../shared/api/objects.ts";
import { type Blocker, blockers } from "../../../shared/disruption/blockers.ts";
import { describePace, type Standing, standings } from "../../../shared/disruption/budgets/allowance.ts";
import type { DriftCause } from "../../../shared/disruption/drift/cause.ts";
import type { Finding } from "../../../shared/disruption/drift/claim-drift.ts";
import { poolWarnings } from "../../../shared/disruption/drift/warnings.ts";
import { count, someOf } from "../../../shared/util/words.ts";
import type { Workloads } from "../../cli/cluster.ts";
import { classNameFor, type Fleet, groupBy, NODES_SKIPPED, nodeOf, poolNameOf } from "../../cli/fleet.ts";
import { blindSpots } from "./blind-spots.ts";
import { poolBlockers } from "./holds.ts";

export interface ClaimDrift {
  name: string;
  nodePool: string | null;
  nodeClass: string | null;
  node: string | null;
  drifted: boolean;
  /** When Karpenter found it drifted. */
  since: string | null;
  state: "current" | "unmanaged" | "waiting" | "blocked" | "replacing" | "terminating";
  reasons: DriftCause[];
  blockedBy: Blocker[];
}

export interface PoolDrift {
  nodePool: string;
  nodes: number;
  drifted: number;
  replacing: number;
  blocked: number;
  driftAllowed: number;
  pace: string;
}

export interface DriftReport {
  claims: ClaimDrift[];
  pools: PoolDrift[];
  warnings: string[];
}

/** Adds to each finding what stands in its way, and totals each pool. */
export function reportDrift(fleet: Fleet, findings: Finding[], workloads: Workloads, now: number): DriftReport {
  const pools = standings(fleet, now);
  const holds = new Map([...pools].map(([name, standing]) => [name, poolBlockers(fleet, standing, now)]));
  const blockersOf = (claim: NodeClaim): Blocker[] => {
    const pods = workloads.podsByNode?.get(claim.status?.nodeName ?? "") ?? [];
    const onNode = blockers({ claim, node: nodeOf(fleet, claim), pods, pdbs: workloads.pdbs ?? (() => []), now });
    return [...(holds.get(poolNameOf(claim) ?? "") ?? []), ...onNode];
  };
  const claims = findings.map((finding) =>
    claimDrift(fleet, finding, pools.get(poolNameOf(finding.claim) ?? ""), blockersOf),
  );

  const byPool = groupBy(claims, ({ nodePool }) => nodePool);
  // A selection that leaves out a whole pool leaves out its totals.
  const shown = [...pools].filter(([name]) => byPool.has(name) || findings.length === fleet.claims.length);
  return {
    claims,
    pools: shown.map(([name, standing]) => poolDrift(standing, byPool.get(name) ?? [], now)),
    warnings: [
      ...skippedChecks(fleet, workloads),
      ...shown.flatMap(([, { pool }]) => poolWarnings(fleet, pool)),
      ...blindSpots(
        fleet,
        findings.map(({ claim }) => claim),
      ),
      ...outsidePools(claims),
    ],
  };
}

function claimDrift(
  fleet: Fleet,
  finding: Finding,
  standing: Standing | undefined,
  blockersOf: (claim: NodeClaim) => Blocker[],
): ClaimDrift {
  const { claim, causes, drifted } = finding;
  const progress = progressOf(finding, standing);
  const blockedBy = progress === "waiting" ? blockersOf(claim) : [];
  return {
    name: claim.metadata.name,
    nodePool: poolNameOf(claim) ?? null,
    nodeClass: classNameFor(fleet, claim) ?? null,
    node: claim.status?.nodeName ?? null,
    drifted,
    since: findCondition(claim, "Drifted")?.lastTransitionTime ?? null,
    state: blockedBy.length > 0 ? "blocked" : progress,
    reasons: causes,
    blockedBy,
  };
}

function progressOf({ claim, drifted }: Finding, standing: Standing | undefined): ClaimDrift["state"] {
  if (!standing) return "unmanaged";
  if (isDeleting(claim)) return "terminating";
  if (!drifted) return "current";
  return standing.replacing.has(claim.metadata.name) ? "replacing" : "waiting";
}

function poolDrift(standing: Standing, claims: ClaimDrift[], now: number): PoolDrift {
  const drifted = claims.filter((claim) => claim.drifted);
  return {
    nodePool: standing.pool.metadata.name,
    nodes: claims.length,
    drifted: drifted.length,
    replacing: drifted.filter(({ state }) => state === "replacing" || state === "terminating").length,
    blocked: drifted.filter(({ state }) => state === "blocked").length,
    driftAllowed: standing.allowed,
    pace: describePace(standing, now),
  };
}

function skippedChecks({ sawNodes }: Fleet, { podsByNode, pdbs }: Workloads): string[] {
  return [
    ...(sawNodes ? [] : [NODES_SKIPPED]),
    ...(podsByNode ? [] : ["skipped the check for blocking pods and PDBs, as you may not list pods"]),
    ...(pdbs || !podsByNode ? [] : ["skipped the check for blocking PDBs, as you may not list them"]),
  ];
}

function outsidePools(claims: ClaimDrift[]): string[] {
  const names = claims.filter(({ drifted, reasons }) => !drifted && reasons.length > 0).map(({ name }) => name);
  if (names.length === 0) return [];
  return [
    `drift never replaces a claim outside a pool, and ${count(names.length, "such claim is", "such claims are")} out of date (${someOf(names)}); see drift --all`,
  ];
}

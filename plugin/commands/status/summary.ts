import { findCondition, isTrue } from "../../../shared/api/conditions.ts";
import type { NodeClass } from "../../../shared/api/nodeclass.ts";
import { describePace, type Standing, standings } from "../../../shared/disruption/budgets/allowance.ts";
import { isFrozen, wasThawedByOthers } from "../../../shared/disruption/budgets/freeze.ts";
import { examine, type Finding, NO_EXPLANATIONS } from "../../../shared/disruption/drift/claim-drift.ts";
import { poolWarnings } from "../../../shared/disruption/drift/warnings.ts";
import { classStampOf } from "../../../shared/hash/stamp.ts";
import { IMAGES_DEGRADED } from "../../../shared/provider/images/class.ts";
import { describeImage, versionsOf } from "../../../shared/provider/images/ids.ts";
import { describePolicy, readPolicy } from "../../../shared/provider/images/policy.ts";
import {
  classNameFor,
  classNameOfPool,
  type Fleet,
  groupBy,
  NODES_SKIPPED,
  nodeOf,
  poolNameOf,
} from "../../cli/fleet.ts";
import { blindSpots } from "../drift/blind-spots.ts";

export type Summary = ReturnType<typeof summarize>;

/** Counts, and what needs attention. Causes are left to `drift`, so no pod is read and no spec searched for. */
export function summarize(fleet: Fleet, now: number) {
  const findings = fleet.claims.map((claim) => examine(fleet, claim, NO_EXPLANATIONS));
  const byPool = groupBy(findings, ({ claim }) => poolNameOf(claim));
  const byClass = groupBy(findings, ({ claim }) => classNameFor(fleet, claim));
  const drifted = findings.filter((finding) => finding.drifted);
  const reasons = groupBy(
    drifted.flatMap(({ causes }) => [...new Set(causes.map(({ reason }) => reason))]),
    String,
  );
  const pools = [...fleet.pools.values()];
  return {
    classes: [...fleet.classes].map(([name, nodeClass]) => classSummary(nodeClass, byClass.get(name)?.length ?? 0)),
    pools: [...standings(fleet, now)].map(([name, standing]) =>
      poolSummary(fleet, standing, byPool.get(name) ?? [], now),
    ),
    images: imagesInUse(findings),
    nodes: findings.length,
    outsidePools: findings.filter(({ claim }) => !fleet.pools.has(poolNameOf(claim) ?? "")).length,
    drifted: drifted.length,
    driftReasons: Object.fromEntries([...reasons].map(([reason, all]) => [reason, all.length])),
    warnings: [
      ...(fleet.sawNodes ? [] : [NODES_SKIPPED]),
      ...[...fleet.classes.values()].flatMap(classWarnings),
      ...pools.flatMap((pool) => poolWarnings(fleet, pool)),
      ...pools
        .filter(wasThawedByOthers)
        .map(({ metadata }) => `pool ${metadata.name} was frozen, but something has put its budgets back`),
      ...blindSpots(fleet, fleet.claims),
    ],
  };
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

const poolSummary = (fleet: Fleet, standing: Standing, findings: Finding[], now: number) => ({
  nodePool: standing.pool.metadata.name,
  nodeClass: classNameOfPool(standing.pool) ?? null,
  replicas: standing.pool.spec.replicas ?? null,
  nodes: findings.length,
  ready: findings.filter(({ claim }) => isTrue(nodeOf(fleet, claim), "Ready")).length,
  drifted: findings.filter(({ drifted }) => drifted).length,
  driftAllowed: standing.allowed,
  pace: describePace(standing, now),
  frozen: isFrozen(standing.pool),
});

function imagesInUse(findings: Finding[]) {
  const launched = findings.filter(({ claim }) => claim.status?.imageID);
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
      `class ${nodeClass.metadata.name} has ${type}=${status}: ${message || reason}`,
  );
}

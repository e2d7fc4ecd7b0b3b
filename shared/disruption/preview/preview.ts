import { classNameFor, type Fleet, groupBy, poolNameOf, poolOf, surroundings } from "../../../plugin/cli/fleet.ts";
import type { Proposal } from "../../../plugin/commands/diff/proposal.ts";
import type { NodeClaim } from "../../api/nodeclaim.ts";
import { isDeleting } from "../../api/objects.ts";
import { timestamp } from "../../util/clock.ts";
import { describePace, type Standing, standings } from "../budgets/allowance.ts";
import { driftRules } from "../budgets/rules.ts";
import { isClosed, nextOpening } from "../budgets/timeline.ts";
import { type DriftCause, describeCause } from "../drift/cause.ts";
import { driftCauses } from "../drift/causes.ts";
import { NO_EXPLANATIONS } from "../drift/claim-drift.ts";
import { cautions, doubts } from "./cautions.ts";
import type { Edit } from "./edits.ts";
import { settledClass, settledPool } from "./settled.ts";

const BUDGETS = "disruption.budgets";

export interface ObjectPreview {
  kind: Proposal["kind"];
  name: string;
  file: string;
  action: "create" | "update" | "unchanged";
  /** `replaces` counts nodes, and is null where there is no telling. */
  changes: { field: string; was: unknown; now: unknown; replaces: number | null }[];
  /** The names of the claims that its changes would replace. */
  replaces: string[];
}

export interface PoolPreview {
  nodePool: string;
  nodes: number;
  replaces: string[];
  /** How many of those have drifted before the change. */
  alreadyDrifted: number;
  /** Both are null when the budgets never allow it. */
  atATime: number | null;
  from: string | null;
  pace: string;
}

export interface Preview {
  objects: ObjectPreview[];
  /** Those in which something would be replaced. */
  pools: PoolPreview[];
  nodes: number;
  replaced: number;
  /** The drifted claims that the files would bring back in line. */
  spared: string[];
  /** False when more may be replaced than is listed. */
  certain: boolean;
  warnings: string[];
}

interface Outcome {
  claim: NodeClaim;
  wasDrifted: boolean;
  isDrifted: boolean;
  /** The causes that the files bring about. */
  added: DriftCause[];
  /** Whether it stays drifted, and the files lift the budget that was holding it for good. */
  isReleased: boolean;
}

/** Asks the controller's own question of every claim twice: in the cluster as it is, and as the files would leave it. */
export function preview(fleet: Fleet, proposals: Proposal[], pinsAct: boolean, now: number): Preview {
  const before = settle(fleet, proposals, false, "live");
  const after = settle(fleet, proposals, pinsAct, "next");
  const opened = new Set<string | undefined>(
    proposals.filter((proposal) => opensBudgets(proposal, now)).map(({ name }) => name),
  );
  const outcomes = fleet.claims
    .filter((claim) => poolOf(fleet, claim) && !isDeleting(claim))
    .map((claim) => outcomeOf(claim, before, after, opened.has(poolNameOf(claim))));
  const hit = outcomes.filter(({ added, isReleased }) => added.length > 0 || isReleased);
  const hitByPool = groupBy(hit, ({ claim }) => poolNameOf(claim));
  const hitByClass = groupBy(hit, ({ claim }) => classNameFor(after, claim));

  const unsure = new Map(proposals.map((proposal) => [proposal, doubts(proposal, pinsAct)]));
  const objects = proposals.map((proposal) => {
    const own = (proposal.kind === "NodePool" ? hitByPool : hitByClass).get(proposal.name) ?? [];
    return objectPreview(proposal, own, unsure.get(proposal)?.edits ?? []);
  });
  const pools = [...standings(after, now)].flatMap(([name, standing]) => {
    const own = hitByPool.get(name);
    return own ? [poolPreview(standing, own, now)] : [];
  });
  const reasons = [...unsure.values()].flatMap((doubt) => doubt?.why ?? []);
  return {
    objects,
    pools,
    nodes: outcomes.length,
    replaced: hit.length,
    spared: namesOf(outcomes.filter(({ wasDrifted, isDrifted }) => wasDrifted && !isDrifted)),
    certain: reasons.length === 0,
    warnings: [...reasons, ...cautions(after, proposals, pinsAct)],
  };
}

function settle(fleet: Fleet, proposals: Proposal[], pinsAct: boolean, side: "live" | "next"): Fleet {
  const [classes, pools] = [new Map(fleet.classes), new Map(fleet.pools)];
  for (const proposal of proposals) {
    if (side === "live" && !proposal.live) continue;
    const { kind, name, live, next } = proposal;
    if (kind === "NodePool") pools.set(name, settledPool(live, proposal[side] ?? next));
    else classes.set(name, settledClass(live, proposal[side] ?? next, pinsAct));
  }
  return { ...fleet, classes, pools };
}

function opensBudgets({ kind, live, next }: Proposal, now: number): boolean {
  if (kind !== "NodePool" || !live) return false;
  return !nextOpening(driftRules(live), 1, now) && nextOpening(driftRules(next), 1, now) !== undefined;
}

function outcomeOf(claim: NodeClaim, before: Fleet, after: Fleet, budgetsOpen: boolean): Outcome {
  const causesIn = (fleet: Fleet) => driftCauses({ ...surroundings(fleet, claim), explainer: NO_EXPLANATIONS }).causes;
  const [was, now] = [causesIn(before), causesIn(after)];
  const keyOf = (cause: DriftCause) => `${describeCause(cause)} ${cause.now}`;
  const known = new Set(was.map(keyOf));
  return {
    claim,
    wasDrifted: was.length > 0,
    isDrifted: now.length > 0,
    added: now.filter((cause) => !known.has(keyOf(cause))),
    isReleased: budgetsOpen && was.length > 0 && now.length > 0,
  };
}

function objectPreview({ kind, name, file, live, edits }: Proposal, hit: Outcome[], unsure: Edit[]): ObjectPreview {
  // Edits with one effect replace the same claims, however many of them there are.
  const effectOf = ({ reason, label, field }: Edit) => `${reason ?? field === BUDGETS} ${label}`;
  const effects = new Map(edits.map((edit) => [effectOf(edit), edit]));
  const victims = new Map(
    [...effects].map(([effect, edit]) => [effect, hit.filter((outcome) => isDueTo(outcome, edit))]),
  );
  const all = new Set([...victims.values()].flat());
  return {
    kind,
    name,
    file,
    action: live ? (edits.length > 0 ? "update" : "unchanged") : "create",
    changes: edits.map((edit) => {
      const replaces = victims.get(effectOf(edit))?.length || (unsure.includes(edit) ? null : 0);
      return { field: edit.field, was: edit.was, now: edit.now, replaces };
    }),
    replaces: namesOf(hit.filter((outcome) => !live || all.has(outcome))),
  };
}

function isDueTo({ added, isReleased }: Outcome, edit: Edit): boolean {
  if (edit.field === BUDGETS) return isReleased;
  return added.some(
    ({ reason, field }) => reason === edit.reason && (edit.label === undefined || field === edit.label),
  );
}

function poolPreview(standing: Standing, hit: Outcome[], now: number): PoolPreview {
  const { pool, claims, nodes, rule } = standing;
  const opening = isClosed(rule) ? nextOpening(driftRules(pool), nodes, now) : { from: now, rule };
  return {
    nodePool: pool.metadata.name,
    nodes: claims.filter((claim) => !isDeleting(claim)).length,
    replaces: namesOf(hit),
    alreadyDrifted: hit.filter(({ wasDrifted }) => wasDrifted).length,
    atATime: opening ? (opening.rule?.limit(nodes) ?? nodes) : null,
    from: opening ? timestamp(opening.from) : null,
    pace: describePace(standing, now) + (isClosed(rule) ? "" : ", from now"),
  };
}

const namesOf = (outcomes: Outcome[]) => outcomes.map(({ claim }) => claim.metadata.name);

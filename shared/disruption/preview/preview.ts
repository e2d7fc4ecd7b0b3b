import type { NodePool } from "../../api/nodepool.ts";
import { isDeleting } from "../../api/objects.ts";
import { type ClusterState, poolNameOf } from "../../state/cluster-state.ts";
import { timestamp } from "../../util/clock.ts";
import { groupBy } from "../../util/collections.ts";
import { allowanceOf, describePace } from "../budgets/allowance.ts";
import { rulesFor } from "../budgets/rules.ts";
import { isClosed, nextOpening } from "../budgets/timeline.ts";
import { cautions, doubts } from "./cautions.ts";
import type { Edit, Proposal } from "./edits.ts";
import { type Impact, impactOf } from "./impact.ts";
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

interface Outcome extends Impact {
  /** Whether it stays drifted, and the files lift the budget that was holding it for good. */
  isReleased: boolean;
}

/** What applying the proposals would do to the cluster's nodes. */
export function preview(state: ClusterState, proposals: Proposal[], now: number): Preview {
  const pinsAct = state.isStandalone;
  const before = settle(state, proposals, false, "live", now);
  const after = settle(state, proposals, pinsAct, "next", now);
  const opened = new Set<string | undefined>(
    proposals.filter((proposal) => opensBudgets(proposal, now)).map(({ name }) => name),
  );
  const outcomes = impactOf(before, after)
    .filter(({ claim }) => state.poolOf(claim))
    .map((impact) => ({
      ...impact,
      isReleased: opened.has(poolNameOf(impact.claim)) && impact.before.length > 0 && impact.after.length > 0,
    }));
  const hit = outcomes.filter(({ added, isReleased }) => added.length > 0 || isReleased);
  const hitByPool = groupBy(hit, ({ claim }) => poolNameOf(claim));
  const hitByClass = groupBy(hit, ({ claim }) => after.classNameOf(claim));

  const unsure = new Map(proposals.map((proposal) => [proposal, doubts(proposal, pinsAct)]));
  const objects = proposals.map((proposal) => {
    const own = (proposal.kind === "NodePool" ? hitByPool : hitByClass).get(proposal.name) ?? [];
    return objectPreview(proposal, own, unsure.get(proposal)?.edits ?? []);
  });
  const pools = [...after.pools].flatMap(([name, pool]) => {
    const own = hitByPool.get(name);
    return own ? [poolPreview(after, pool, own, now)] : [];
  });
  const reasons = [...unsure.values()].flatMap((doubt) => doubt?.why ?? []);
  return {
    objects,
    pools,
    nodes: outcomes.length,
    replaced: hit.length,
    spared: namesOf(outcomes.filter(({ before, after }) => before.length > 0 && after.length === 0)),
    certain: reasons.length === 0,
    warnings: [...reasons, ...cautions(after, proposals, pinsAct)],
  };
}

function settle(
  state: ClusterState,
  proposals: Proposal[],
  pinsAct: boolean,
  side: "live" | "next",
  now: number,
): ClusterState {
  const [classes, pools] = [new Map(state.classes), new Map(state.pools)];
  for (const proposal of proposals) {
    if (side === "live" && !proposal.live) continue;
    const { kind, name, live, next } = proposal;
    if (kind === "NodePool") pools.set(name, settledPool(live, proposal[side] ?? next, now));
    else classes.set(name, settledClass(live, proposal[side] ?? next, pinsAct, now));
  }
  return state.with({ classes: [...classes.values()], pools: [...pools.values()] });
}

function opensBudgets({ kind, live, next }: Proposal, now: number): boolean {
  if (kind !== "NodePool" || !live) return false;
  return (
    !nextOpening(rulesFor(live, "Drifted"), 1, now) && nextOpening(rulesFor(next, "Drifted"), 1, now) !== undefined
  );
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

function poolPreview(state: ClusterState, pool: NodePool, hit: Outcome[], now: number): PoolPreview {
  const allowance = allowanceOf(state, pool, "Drifted", now);
  const { nodes, rules, rule } = allowance;
  const opening = isClosed(rule) ? nextOpening(rules, nodes, now) : { from: now, rule };
  return {
    nodePool: pool.metadata.name,
    nodes: state.claimsOf(pool).filter((claim) => !isDeleting(claim)).length,
    replaces: namesOf(hit),
    alreadyDrifted: hit.filter(({ before }) => before.length > 0).length,
    atATime: opening ? (opening.rule?.limit(nodes) ?? nodes) : null,
    from: opening ? timestamp(opening.from) : null,
    pace: describePace(allowance, now) + (isClosed(rule) ? "" : ", from now"),
  };
}

const namesOf = (outcomes: Outcome[]) => outcomes.map(({ claim }) => claim.metadata.name);

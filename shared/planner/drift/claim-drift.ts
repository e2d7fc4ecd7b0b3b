import * as z from "zod/mini";
import { findCondition, isTrue } from "../../api/conditions.ts";
import { Label, ours } from "../../api/names.ts";
import type { NodeClaim } from "../../api/objects.ts";
import { createdAt, isDeleting, jsonAnnotation } from "../../api/objects.ts";
import { sameId } from "../../azure/ids.ts";
import type { ClusterState } from "../../model/cluster-state.ts";
import type { World } from "../../model/world.ts";
import { HOUR, MINUTE } from "../../util/clock.ts";
import { annotate, setConditions } from "../actions.ts";
import type { Method } from "../planning.ts";
import type { DriftCause } from "./cause.ts";
import { areStampsCurrent, type Drift, driftCauses, driftVerdict, type Explainer } from "./causes.ts";

/** The causes that take Azure or the controller's settings to see, for those who have only the cluster. */
export const HIDDEN_CAUSES_ANNOTATION = ours("drift-causes");
const HIDDEN_REASONS = ["InstanceTypeNotFound", "KubeletIdentityDrift"];
const text = z.optional(z.string());
const hiddenSchema = z.array(z.object({ reason: z.string(), field: text, was: text, now: text }));

export interface ClaimDrift {
  claim: NodeClaim;
  causes: DriftCause[];
  /** False, whatever its causes, for a claim outside any pool: no Karpenter checks those. */
  drifted: boolean;
}

/** For callers that count drift and do not explain it. */
export const NO_EXPLANATIONS: Explainer = { classChanges: () => undefined, poolChanges: () => undefined };

/** The claim with its pool, class and Node, as `driftCauses` takes them. */
export const driftInput = (state: ClusterState, claim: NodeClaim) => ({
  claim,
  pool: state.poolOf(claim),
  nodeClass: state.classOf(claim),
  node: state.nodeOf(claim),
  isStandalone: state.isStandalone,
});

/** What the cluster shows, and what the claim's Drifted condition adds. */
export function driftOf(state: ClusterState, claim: NodeClaim, explainer = NO_EXPLANATIONS): ClaimDrift {
  const input = driftInput(state, claim);
  const drift = driftCauses({ ...input, explainer });
  const { causes } = drift;
  const condition = findCondition(claim, "Drifted");
  if (condition?.status === "True" && !isOutdated(state, claim, drift)) {
    const reason = condition.reason || "Drifted";
    const hidden = state.ownership.other ? [] : (jsonAnnotation(claim, HIDDEN_CAUSES_ANNOTATION, hiddenSchema) ?? []);
    causes.push(...hidden.map((cause) => ({ ...cause, evidence: "condition" as const })));
    if (!causes.some((cause) => cause.reason === reason)) causes.push({ reason, evidence: "condition" });
  }
  return { claim, causes, drifted: causes.length > 0 && input.pool !== undefined };
}

/** An answer holds from one state to the next, until one of the objects that it rests on changes. */
const lastAnswers = new WeakMap<NodeClaim, { basis: unknown[]; drifted: boolean }>();

/** The one answer to whether a claim is drifted. It is true a moment before Karpenter says so in the claim's condition. */
export function hasDrifted(state: ClusterState, claim: NodeClaim): boolean {
  const basis = [state.poolOf(claim), state.classOf(claim), state.nodeOf(claim), state.ownership];
  const last = lastAnswers.get(claim);
  if (last?.basis.every((each, at) => each === basis[at])) return last.drifted;
  const { drifted } = driftOf(state, claim);
  lastAnswers.set(claim, { basis, drifted });
  return drifted;
}

/** Whether a node may be bought or deleted for it: the condition agrees, and no edit is waiting for its stamp. */
export function isDriftConfirmed(state: ClusterState, claim: NodeClaim): boolean {
  const pool = state.poolOf(claim);
  return !!pool && isTrue(claim, "Drifted") && areStampsCurrent(pool, state.classOf(claim)) && hasDrifted(state, claim);
}

/** After an edit is undone or accepted, the conditions of a large pool take a while to follow. */
function isOutdated(state: ClusterState, claim: NodeClaim, drift: Drift): boolean {
  const pool = state.poolOf(claim);
  if (!state.isStandalone || !pool || !areStampsCurrent(pool, state.classOf(claim))) return false;
  const isHidden =
    HIDDEN_REASONS.includes(findCondition(claim, "Drifted")?.reason ?? "") ||
    claim.metadata.annotations?.[HIDDEN_CAUSES_ANNOTATION] !== undefined;
  return !isHidden && driftVerdict(claim, drift) === null;
}

export function hiddenCausesAnnotation({ causes }: Drift): string | null {
  const hidden = causes.filter(({ reason }) => HIDDEN_REASONS.includes(reason));
  return hidden.length > 0 ? JSON.stringify(hidden) : null;
}

/** Keeps each claim's Drifted condition true to its pool and class. */
export const detectDrift: Method = ({ state, market, policy, now, claims }, out) => {
  // Everything else that drift depends on announces its changes.
  out.poll(30 * MINUTE);
  for (const claim of claims) {
    const input = driftInput(state, claim);
    if (
      !input.pool ||
      isDeleting(claim) ||
      !isTrue(claim, "Launched") ||
      !areStampsCurrent(input.pool, input.nodeClass)
    )
      continue;
    const { kubeletIdentityClientId } = policy;
    const drift = driftCauses({
      ...input,
      kubeletIdentityClientId,
      instanceTypeExists: isStillSold(market, claim, now),
    });
    const Drifted = driftVerdict(claim, drift);
    if (Drifted === undefined) continue;

    out.inOrder(
      annotate("claims", claim, { [HIDDEN_CAUSES_ANNOTATION]: hiddenCausesAnnotation(drift) }),
      setConditions(claim, { Drifted }, now),
    );
  }
};

/** Undefined when Azure cannot be asked, which must neither start a roll nor call one off. */
function isStillSold(market: World["market"], claim: NodeClaim, now: number): boolean | undefined {
  const { [Label.instanceType]: name, [Label.zone]: zone } = claim.metadata.labels ?? {};
  // The list of sizes may be older than a young claim.
  if (!name || now - createdAt(claim) < HOUR) return true;
  if (market === "unknown") return undefined;
  return market.sizes.some((size) => sameId(size.name, name) && (zone === undefined || size.zones.includes(zone)));
}

import { findCondition } from "../api/conditions.ts";
import { Annotation } from "../api/names.ts";
import type { NodeClaim } from "../api/nodeclaim.ts";
import { isDeleting, keyOf, type Node, type Pod, type PodDisruptionBudget } from "../api/objects.ts";
import { hasEnded, isDoNotDisrupt, isUndrainable } from "../api/pods.ts";
import type { PdbIndex } from "../state/pdbs.ts";
import { isInitialized } from "./budgets/rules.ts";

/** Something that keeps a drifted node from being replaced. */
export interface Blocker {
  kind: "Budget" | "NodePool" | "Node" | "Pod" | "PodDisruptionBudget";
  /** `namespace/name` for a pod or a PDB. */
  name: string;
  /** A short clause, to follow the name of the claim. */
  message: string;
}

export interface BlockerInput {
  claim: NodeClaim;
  node: Node | undefined;
  /** Those on the node. */
  pods: readonly Pod[];
  pdbs: PdbIndex;
  now: number;
}

/** What on the node itself stands in the way of replacing it for drift. The pool's budgets are another matter. */
export function blockers({ claim, node, pods, pdbs, now }: BlockerInput): Blocker[] {
  const name = node?.metadata.name ?? claim.metadata.name;
  const found: Blocker[] = [];
  if (!node || !isInitialized(claim, node)) found.push({ kind: "Node", name, message: "node is not initialized" });
  if (node?.metadata.annotations?.[Annotation.doNotDisrupt] === "true") {
    found.push({ kind: "Node", name, message: "node is do-not-disrupt" });
  }
  // With a grace period the drain is sure to end, so pods may slow it but do not keep it from starting.
  if (claim.spec.terminationGracePeriod !== undefined) return found;
  const running = pods.filter((pod) => !hasEnded(pod) && !isDeleting(pod));
  found.push(...running.flatMap((pod) => podBlocker(pod, pdbs, now) ?? []));
  return [...new Map(found.map((blocker) => [blocker.message, blocker])).values()];
}

function podBlocker(pod: Pod, pdbs: PdbIndex, now: number): Blocker | undefined {
  const name = keyOf(pod);
  if (isDoNotDisrupt(pod, now)) return { kind: "Pod", name, message: `pod ${name} is do-not-disrupt` };
  if (isUndrainable(pod, now)) return undefined;

  const covering = pdbs(pod);
  if (covering.length > 1) {
    const names = covering.map(({ metadata }) => metadata.name).sort();
    return { kind: "Pod", name, message: `pod ${name} is under more than one PDB (${names.join(", ")})` };
  }
  const pdb = covering.find((pdb) => refusesEviction(pdb, pod));
  return pdb && { kind: "PodDisruptionBudget", name: keyOf(pdb), message: `PDB ${keyOf(pdb)} allows no disruption` };
}

function refusesEviction(pdb: PodDisruptionBudget, pod: Pod): boolean {
  const isUnhealthy = findCondition(pod, "Ready")?.status === "False";
  if (isUnhealthy && pdb.spec?.unhealthyPodEvictionPolicy === "AlwaysAllow") return false;
  return !pdb.status?.disruptionsAllowed;
}

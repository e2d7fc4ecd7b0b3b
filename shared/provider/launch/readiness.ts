import { falseBecause, findCondition, isCurrentlyTrue, unknownBecause, type Verdict } from "../../api/conditions.ts";
import type { NodeClass } from "../../api/nodeclass.ts";
import { isDeleting } from "../../api/objects.ts";

/** The Launched condition of a claim that its class holds up, or nothing when the class is ready. */
export function whyNotReady(name: string, nodeClass: NodeClass | undefined): NonNullable<Verdict> | undefined {
  if (!nodeClass) return falseBecause("NodeClassNotFound", `there is no AKSNodeClass "${name}"; create it`);
  if (isDeleting(nodeClass)) return falseBecause("NodeClassNotReady", `AKSNodeClass "${name}" is being deleted`);
  // An older verdict is about another spec, and so are the images beside it.
  if (isCurrentlyTrue(nodeClass, "Ready")) return undefined;

  const ready = findCondition(nodeClass, "Ready");
  const hasFailed = ready?.status === "False" && ready.observedGeneration === nodeClass.metadata.generation;
  if (!hasFailed) return unknownBecause("NodeClassReadinessUnknown", `waiting for AKSNodeClass "${name}" to be Ready`);
  const causes = nodeClass.status?.conditions?.filter(({ type, status }) => type !== "Ready" && status === "False");
  const why = causes?.map(({ message }) => message).join("; ") || ready.message;
  return falseBecause("NodeClassNotReady", `AKSNodeClass "${name}" is not Ready: ${why}`);
}

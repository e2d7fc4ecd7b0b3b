// A dead leader's request for a VM may reach Azure after the next leader has stamped the claim with a newer spec.
import { Annotation } from "../../../shared/api/names.ts";
import type { NodeClaim } from "../../../shared/api/nodeclaim.ts";
import { launchAnnotations } from "../../../shared/hash/record.ts";
import { attemptOf } from "../../../shared/provider/launch/attempt.ts";
import type { Machine } from "../../../shared/provider/launch/machine.ts";
import type { LaunchPlan } from "../../../shared/provider/launch/planner.ts";
import { markOf, withMark } from "../../../shared/provider/tags.ts";

const markFor = (annotations: Record<string, string> = {}) =>
  `${annotations[Annotation.classHash]}-${annotations[Annotation.inPlaceUpdateHash]}`;

/** The plan, with a mark on its VM if an unanswered request for another spec could yet build one. */
export function markIfContested(claim: NodeClaim, plan: LaunchPlan): LaunchPlan {
  const earlier = attemptOf(claim);
  if (!earlier || earlier.operation) return plan;
  const mark = markFor({ ...launchAnnotations(plan.nodeClass), [Annotation.inPlaceUpdateHash]: plan.inPlaceHash });
  if (!earlier.mark && mark === markFor(claim.metadata.annotations)) return plan;
  return { ...plan, attempt: { ...plan.attempt, mark }, vm: { ...plan.vm, tags: withMark(plan.vm.tags, mark) } };
}

/** Whether the claim's stamp may describe another spec than the one that built this VM. */
export function isOfEarlierSpec(machine: Machine, claim: NodeClaim): boolean {
  const { mark, operation } = attemptOf(claim) ?? {};
  return mark !== undefined && !operation && markOf(machine.tags) !== mark;
}

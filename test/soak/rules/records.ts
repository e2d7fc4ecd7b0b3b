// The truth here is what the soak did. The controller's own word on the claim is not consulted.
import { isTrue } from "../../../shared/api/conditions.ts";
import { sightings } from "../history.ts";
import { namesOf } from "./objects.ts";

export function* oneRecordEach({ claimHistory, claims, records, deleted }) {
  const worked = sightings(claimHistory).flatMap(({ object }) => (isTrue(object, "Initialized") ? object : []));
  const present = namesOf(claims);
  for (const name of new Set([...namesOf(worked), ...present])) {
    const { length } = records.filter(({ spec }) => spec.nodeClaim === name);
    // Stripped of its finalizer while no controller leads, a claim leaves no trace.
    const allowed = present.includes(name) ? [0] : deleted.includes(name) ? [0, 1] : [1];
    if (!allowed.includes(length)) yield `claim ${name} has ${length} records`;
  }
}

export function* noFalseCause({ records, evicted, broken, deleted, wishes }) {
  for (const { nodeClaim, nodePool, cause } of records.map(({ spec }) => spec)) {
    const wished = wishes[nodePool] ?? [];
    const wasEdited = wished.some(({ diskGB, revision }) => diskGB > wished[0].diskGB || revision > wished[0].revision);
    const isReplacement = wasEdited || nodePool === "elastic";
    const isPossible = {
      Drifted: wasEdited && nodePool !== "frozen",
      Empty: nodePool === "elastic",
      Underutilized: nodePool === "elastic",
      ScaledDown: nodePool === "spot" || isReplacement,
      Unhealthy: broken.includes(`aks-${nodeClaim}`),
      SpotInterruption: evicted.includes(`aks-${nodeClaim}`),
      VmNotFound: evicted.includes(`aks-${nodeClaim}`),
      NodeDeleted: deleted.includes(nodeClaim) || evicted.includes(`aks-${nodeClaim}`),
      NodeClaimDeleted: deleted.includes(nodeClaim),
      // With no finalizer, or no VM to wait for, a claim can go during a break in the watch.
      Unknown: deleted.includes(nodeClaim) || evicted.includes(`aks-${nodeClaim}`),
      RollCalledOff: isReplacement,
      ReplacementDrifted: wasEdited,
      // Azure's faults can bring these on any launch.
      LaunchTimeout: true,
      RegistrationTimeout: true,
      ReplacementTimeout: isReplacement,
    };
    if (!isPossible[cause]) yield `claim ${nodeClaim} is recorded as ${cause}, which did not befall it`;
  }
}

// The drain of a deleted claim's Node, a step at a pass. It ends with the condition InstanceTerminating, and then the VM is deleted.

import type { Verdict } from "../api/conditions.ts";
import { falseBecause, isTrue, TRUE, transitionOf, unknownBecause } from "../api/conditions.ts";
import { Annotation, DISRUPTED_TAINT, Finalizer, Label } from "../api/names.ts";
import type { KubeObject, Node, NodeClaim, Pod } from "../api/objects.ts";
import { createdAt, hasFinalizer, isDeleting, keyOf } from "../api/objects.ts";
import { belongsToNode, isUndrainable, volumeClaimKeyOf } from "../api/pods.ts";
import { isUnregisteredTaint } from "../api/taints.ts";
import type { ClusterState } from "../model/cluster-state.ts";
import { surgeOf, whyNoSurge } from "../model/surge.ts";
import { earliest, parseTime, SECOND, timestamp } from "../util/clock.ts";
import type { Write } from "./actions.ts";
import { annotate, findTaint, hasTaint, setConditions } from "./actions.ts";
import type { DrainPlan } from "./drain.ts";
import { drainDeadline, firmDeadline, graceMsOf, planDrain, returningPods, whyNodeMustStay } from "./drain.ts";
import type { Decision, Method, Planning } from "./planning.ts";
import { removalOf } from "./removal.ts";
import { podAwaitingRetry, startSurges } from "./surge.ts";

const OUT_OF_LOAD_BALANCERS = "node.kubernetes.io/exclude-from-external-load-balancers";
/** On a claim whose Node is removed before its last pods are evicted. */
const NODE_RELEASED = "NodeReleased";

export const drainNodes: Method = (planning, out) => {
  const { state, policy, only } = planning;
  const draining = planning.claims.filter((claim) => isDeleting(claim) && !isTrue(claim, "InstanceTerminating"));
  const unclaimed = [...state.nodes.values()].filter(
    (node) => awaitsOurFinalizer(node) && !state.claimOf(node) && (only?.has(keyOf(node)) ?? true),
  );
  for (const claim of draining) (isTrue(claim, NODE_RELEASED) ? evictReturningPods : drainClaim)(planning, claim, out);
  for (const node of unclaimed) drainUnclaimed(planning, node, out);
  if (draining.length + unclaimed.length > 0) out.poll(policy.terminationPollMs);
};

/** Whether the write must not rest on a cache that is behind: it deletes a pod by force, or ends the wait for pods. */
export function isFinal(write: Write): boolean {
  if (write.type !== "Patch") return write.type === "DeletePod" || write.type === "RemoveNode";
  const after = { metadata: {}, ...write.patch };
  return ["InstanceTerminating", NODE_RELEASED].some((type) => isTrue(after, type));
}

export const awaitsOurFinalizer = (node: Node): boolean =>
  isDeleting(node) &&
  hasFinalizer(node, Finalizer.termination) &&
  node.metadata.labels?.[Label.nodeClass] !== undefined;

function drainClaim(planning: Planning, claim: NodeClaim, out: Decision): void {
  const { state, policy, now } = planning;
  const node = state.nodeOf(claim);
  if (!node) {
    out.inOrder(setConditions(claim, { InstanceTerminating: TRUE }, now));
    return;
  }
  const deadline = drainDeadline(claim, node);
  const isOverdue = deadline !== undefined && now > deadline;
  const { writes, returning, left } = evictions(planning, node, claim, deadline, removalOf(claim)?.cause);
  // A dead kubelet never reports that its pods have ended.
  const podsLeft =
    isOverdue && !isTrue(node, "Ready") ? undefined : (left ?? whyNotItsTurn(planning, claim, returning, deadline));
  // A scheduler that has not yet seen the taint may still bind a pod, so an empty node is given one more look.
  // A disruption has waited for that already.
  const taintedAt = parseTime(findTaint(node, DISRUPTED_TAINT)?.timeAdded) + SECOND;
  const settlesAt = isTrue(claim, "Drained")
    ? now
    : (earliest(taintedAt, transitionOf(claim, "Drained")) ?? now) + policy.terminationPollMs;
  out.wake(settlesAt);
  for (const pod of deadline === undefined ? [] : state.podsOn(node)) out.wake((deadline ?? 0) - graceMsOf(pod));

  let verdicts: Record<string, Verdict | undefined> = {
    Drained: unknownBecause("Draining", podsLeft ?? "no pod is left"),
  };
  if (!podsLeft && now >= settlesAt) {
    const attached = volumesLeft(state, node, returning, now);
    const stuck = isOverdue
      ? falseBecause("TerminationGracePeriodElapsed", attached)
      : unknownBecause("AwaitingVolumeDetachment", attached);
    const isDone = !attached || isOverdue;
    verdicts =
      isDone && returning.length > 0
        ? { [NODE_RELEASED]: TRUE }
        : { Drained: TRUE, InstanceTerminating: isDone ? TRUE : undefined };
    verdicts.VolumesDetached = attached ? stuck : TRUE;
  }
  out.inOrder(
    recordDeadlines(claim),
    cordon(node),
    writes,
    setConditions(claim, verdicts, now),
    startSurges(state, claim, now),
  );
}

/** A PDB may let the returning pods of each of two nodes go, and not those of both. The nodes then go by name. */
function whyNotItsTurn(planning: Planning, claim: NodeClaim, returning: readonly Pod[], deadline: number | undefined) {
  const { state, now } = planning;
  const ahead = (returning.length > 0 ? state.claims : []).flatMap((other) => {
    if (isTrue(other, NODE_RELEASED)) return returningPods(state.podsOn(other), other, now);
    const node = isDeleting(other) && keyOf(other) < keyOf(claim) && state.nodeOf(other);
    const drain = node && evictions(planning, node, other);
    return drain && !drain.left ? drain.returning : [];
  });
  const own = new Set(returning.flatMap((pod) => state.pdbsOf(pod)));
  const rivals = ahead.filter((pod) => state.pdbsOf(pod).some((pdb) => own.has(pdb)));
  return whyNodeMustStay([...returning, ...rivals], (pod) => state.pdbsOf(pod), now, deadline);
}

/** Provisioning reads these too, to buy in time for pods that only a deadline removes. */
function recordDeadlines(claim: NodeClaim): Write[] {
  const [deadline, removal] = [firmDeadline(claim), removalOf(claim)];
  const isRepair = removal?.cause === "Unhealthy" && !claim.metadata.annotations?.[Annotation.repairDeadline];
  return annotate("claims", claim, {
    ...(deadline && { [Annotation.terminationDeadline]: timestamp(deadline) }),
    ...(isRepair && removal.deadline && { [Annotation.repairDeadline]: removal.deadline }),
  });
}

/** Nothing but the lack of a Node keeps the successors of these pods from being bound to it. */
function evictReturningPods({ state, now }: Planning, claim: NodeClaim, out: Decision): void {
  const node = state.nodeOf(claim);
  const pods = state
    .podsOn(claim)
    .filter((pod) => !belongsToNode(pod) && createdAt(pod) <= transitionOf(claim, NODE_RELEASED));
  const plan = planDrain(pods, now, firmDeadline(claim));
  // There is no time for tiers.
  const evict = plan.remaining.filter((pod) => !isDeleting(pod) && !plan.force.some((each) => each.pod === pod));
  const left = describeRemaining(plan);
  out.inOrder(
    node ? [{ type: "RemoveNode", node }] : [],
    writesOf({ ...plan, evict }, removalOf(claim)?.cause),
    setConditions(
      claim,
      left ? { Drained: unknownBecause("Draining", left) } : { Drained: TRUE, InstanceTerminating: TRUE },
      now,
    ),
  );
}

/** A deleted Node whose claim was removed by force. Garbage collection then takes its VM. */
function drainUnclaimed(planning: Planning, node: Node, out: Decision): void {
  const { writes = [], returning = [], left } = isTrue(node, "Ready") ? evictions(planning, node, node) : {};
  const release: Write[] = left ? [] : [{ type: "RemoveNode", node }, ...writesOf({ evict: returning, force: [] })];
  out.inOrder(cordon(node), writes, release);
}

/** Keeps new pods and load-balancer traffic away. */
function cordon(node: Node): Write[] {
  const taints = node.spec?.taints ?? [];
  // It never had pods or traffic. The patch that would have registered it may have been refused, as this one would be.
  if (taints.some(isUnregisteredTaint)) return [];
  const isTainted = hasTaint(node, DISRUPTED_TAINT);
  if (isTainted && node.metadata.labels?.[OUT_OF_LOAD_BALANCERS] !== undefined) return [];
  const patch = {
    metadata: { labels: { [OUT_OF_LOAD_BALANCERS]: "karpenter" } },
    spec: { taints: isTainted ? taints : [...taints, DISRUPTED_TAINT] },
  };
  return [{ type: "Patch", kind: "nodes", object: node, patch }];
}

/** For all pods but the returning ones. `deleted` is the claim, or a Node that has none. `left` is what the drain waits for. */
function evictions({ state, now }: Planning, node: Node, deleted: KubeObject, deadline?: number, cause?: string) {
  const returning = returningPods(state.podsOn(node), deleted, now);
  const plan = planDrain(state.podsOn(node), now, deadline, returning);
  const left = describeRemaining(plan) ?? whyNodeMustStay(returning, (pod) => state.pdbsOf(pod), now, deadline);
  const claim = state.claimOf(node);
  const awaitingRetry = claim && podAwaitingRetry(state, claim, now);
  // A surge is recorded on the claim, so a Node without one has none.
  const evict = plan.evict.filter((pod) => deleted === node || !(surgeOf(state, pod, now) || pod === awaitingRetry));
  return { returning, left, writes: writesOf({ ...plan, evict }, cause, (pod) => whyNoSurge(state, pod)) };
}

function writesOf(
  { evict, force }: Pick<DrainPlan, "evict" | "force">,
  cause = "Deleted",
  noteOn = (_: Pod) => "",
): Write[] {
  const why = (pod: Pod) => `${cause}, from node ${pod.spec?.nodeName}${noteOn(pod)}`;
  return [
    ...force.map(
      (each): Write => ({
        type: "DeletePod",
        ...each,
        message: `Deleted pod, as the drain is out of time: ${why(each.pod)}`,
      }),
    ),
    ...evict.map((pod): Write => ({ type: "Evict", pod, reason: "Evicted", message: `Evicted pod: ${why(pod)}` })),
  ];
}

function describeRemaining({ held: [held], remaining }: DrainPlan): string | undefined {
  if (held) return `pod ${keyOf(held)} is marked do-not-disrupt`;
  return remaining[0] && `${remaining.length} left to evict, among them pod ${keyOf(remaining[0])}`;
}

/** Empty if there is none. The volumes of pods that stay to the end never detach, and are not waited for. */
function volumesLeft(state: ClusterState, node: Node, returning: readonly Pod[], now: number): string {
  const attached = state.attachmentsOn(node).flatMap(({ spec }) => spec.source.persistentVolumeName ?? []);
  if (attached.length === 0) return "";
  const stays = (pod: Pod) =>
    returning.includes(pod) || isUndrainable(pod, now) || (returning.length > 0 && belongsToNode(pod));
  const staying = state
    .podsOn(node)
    .filter(stays)
    .flatMap((pod) =>
      (pod.spec?.volumes ?? []).map(
        (volume) => state.volumeClaims.get(volumeClaimKeyOf(pod, volume) ?? "")?.spec?.volumeName,
      ),
    );
  const awaited = attached.filter((volume) => !staying.includes(volume));
  return awaited.length > 0 ? `still attached: ${awaited.join(", ")}` : "";
}

import {
  falseBecause,
  findCondition,
  isTrue,
  TRUE,
  unknownBecause,
  type Verdict,
} from "../../../shared/api/conditions.ts";
import { parseDurationMs } from "../../../shared/api/duration.ts";
import { Annotation, Finalizer } from "../../../shared/api/names.ts";
import type { NodeClaim } from "../../../shared/api/nodeclaim.ts";
import type { Node } from "../../../shared/api/objects.ts";
import { sameId } from "../../../shared/azure/ids.ts";
import { ignoring, isNotFound } from "../../../shared/kube/errors.ts";
import { machineName } from "../../../shared/provider/launch/machine.ts";
import { timestamp } from "../../../shared/util/clock.ts";
import type { ClaimMetrics } from "../../runtime/claim-metrics.ts";
import type { ControllerContext } from "../../runtime/context.ts";
import type { Stage } from "../../runtime/stage.ts";
import { writeClaimStatus } from "../../runtime/status.ts";
import { drainer } from "./drain.ts";
import { removeNode } from "./remove-node.ts";

/** Drains a deleted claim's Node, deletes its VM, NIC and Node, and only then lets the claim go. */
export function terminationStage(context: ControllerContext, metrics: ClaimMetrics): Stage {
  const { kube, caches, operator, events, settings, clock } = context;
  const { machines } = operator;
  const drain = drainer(context, metrics);
  const lookAgain = { requeueAfterMs: settings.terminationPollMs };

  async function withDeadline(claim: NodeClaim, signal: AbortSignal): Promise<NodeClaim> {
    const graceMs = parseDurationMs(claim.spec.terminationGracePeriod ?? "");
    if (graceMs === undefined || deadlineOf(claim) !== undefined) return claim;
    const deadline = timestamp(Date.parse(claim.metadata.deletionTimestamp ?? "") + graceMs);
    const patch = { metadata: { annotations: { [Annotation.terminationDeadline]: deadline } } };
    return caches.claims.observe(await kube.claims.patchAsRead(claim, patch, { signal }));
  }

  /** Also the Node of a claim that never registered: a VM may boot, and get pods, whatever Azure reported. */
  async function findNode(claim: NodeClaim, providerID: string, signal: AbortSignal): Promise<Node | undefined> {
    const [cached] = caches.nodes.byIndex("providerID", providerID);
    if (cached) return cached;
    const node = await kube.nodes.get(claim.status?.nodeName ?? machineName(claim.metadata.name), { signal });
    return sameId(node?.spec?.providerID ?? "", providerID) ? node : undefined;
  }

  /** The conditions of emptying the Node so far, and whether its VM may go. */
  async function empty(claim: NodeClaim, node: Node, signal: AbortSignal) {
    const deadline = deadlineOf(claim);
    await drain.close(node, signal);
    const podsLeft = await drain.evictPods(node, deadline, signal);
    // A scheduler that has not yet seen the taint may still bind a pod, so an empty node is given one more look.
    const began = findCondition(claim, "Drained");
    const hasSettled =
      began &&
      (began.status === "True" || clock.now() - Date.parse(began.lastTransitionTime) >= settings.terminationPollMs);
    if (podsLeft || !hasSettled) {
      return { done: false, verdicts: { Drained: unknownBecause("Draining", podsLeft ?? "no pod is left") } };
    }
    const volumesLeft = await drain.awaitVolumes(node, signal);
    const isOverdue = deadline !== undefined && clock.now() > deadline;
    let VolumesDetached: Verdict = TRUE;
    if (volumesLeft && isOverdue) VolumesDetached = falseBecause("TerminationGracePeriodElapsed", volumesLeft);
    else if (volumesLeft) VolumesDetached = unknownBecause("AwaitingVolumeDetachment", volumesLeft);
    return { done: !volumesLeft || isOverdue, verdicts: { Drained: TRUE, VolumesDetached } };
  }

  return async (deleted, signal) => {
    const { name } = deleted.metadata;
    const providerID = deleted.status?.providerID ?? machines.providerID(name);
    if (!sameId(providerID, machines.providerID(name))) {
      const advice = "delete it in Azure, then remove the claim's finalizer";
      events.warning(deleted, "ForeignMachine", `${providerID} is not a VM that we would have launched; ${advice}`);
      return {};
    }

    let claim = await withDeadline(deleted, signal);
    if (!isTrue(claim, "InstanceTerminating")) {
      const node = await findNode(claim, providerID, signal);
      // Pods on a VM that no longer exists would never finish ending.
      const isAlive = node && (isTrue(node, "Ready") || (await machines.find(name, signal)));
      const { done, verdicts } = isAlive ? await empty(claim, node, signal) : { done: true, verdicts: {} };
      claim = await writeClaimStatus(
        context,
        claim,
        { ...verdicts, InstanceTerminating: done ? TRUE : undefined },
        signal,
      );
      if (!done) return lookAgain;
    }

    if ((await machines.remove(name, { providerID: claim.status?.providerID }, signal)) === "deleting")
      return lookAgain;
    // Only now, when no kubelet is left to register it again.
    const node = await findNode(claim, providerID, signal);
    if (node && (await removeNode(kube, node, signal))) metrics.nodeRemoved(claim);
    await kube.claims.setFinalizer(claim, Finalizer.termination, false, { signal }).catch(ignoring(isNotFound));
    metrics.terminated(claim);
    return {};
  };
}

function deadlineOf(claim: NodeClaim): number | undefined {
  return Date.parse(claim.metadata.annotations?.[Annotation.terminationDeadline] ?? "") || undefined;
}

import { falseBecause, isTrue } from "../../shared/api/conditions.ts";
import { Finalizer, Label } from "../../shared/api/names.ts";
import type { NodeClaim } from "../../shared/api/nodeclaim.ts";
import { hasFinalizer, isDeleting } from "../../shared/api/objects.ts";
import { nextDeadline } from "../../shared/disruption/deadline.ts";
import { lifetimeOf } from "../../shared/disruption/expiry.ts";
import { type Removal, VM_NOT_FOUND } from "../../shared/disruption/removal.ts";
import { isConflict } from "../../shared/kube/errors.ts";
import { claimNameOf } from "../../shared/provider/launch/machine.ts";
import { isCreatingVm } from "../../shared/provider/launch/progress.ts";
import { messageOf } from "../../shared/util/errors.ts";
import { claimOf, nodeOf } from "../runtime/caches.ts";
import type { ClaimMetrics } from "../runtime/claim-metrics.ts";
import type { ControllerContext } from "../runtime/context.ts";
import { type Controller, type Outcome, soonest } from "../runtime/controller.ts";
import type { Retire } from "../runtime/retire.ts";
import { writeClaimStatus } from "../runtime/status.ts";
import { joinStage } from "./join.ts";
import { launchStage } from "./launch/stage.ts";
import { terminationStage } from "./termination/terminate.ts";

/** Takes a claim from creation to a working node, and from deletion to nothing. */
export function claimLifecycle(context: ControllerContext, metrics: ClaimMetrics, retire: Retire): Controller {
  const { kube, caches, operator, settings, clock } = context;
  const launch = launchStage(context);
  const join = joinStage(context, metrics);
  const terminate = terminationStage(context, metrics);

  /** The finalizer comes before anything exists in Azure, so that nothing there can outlive its claim. */
  async function adopt(claim: NodeClaim, signal: AbortSignal): Promise<NodeClaim> {
    const { finalizers = [], labels } = claim.metadata;
    if (hasFinalizer(claim, Finalizer.termination) && labels?.[Label.nodeClass]) return claim;
    const metadata = {
      finalizers: [...new Set([...finalizers, Finalizer.termination])],
      labels: { [Label.nodeClass]: claim.spec.nodeClassRef.name },
    };
    return caches.claims.observe(await kube.claims.patchAsRead(claim, { metadata }, { signal }));
  }

  /** Why the claim must go, if it has lost its Node. */
  async function lossOfNode(claim: NodeClaim, signal: AbortSignal): Promise<Removal | undefined> {
    const nodeName = claim.status?.nodeName;
    if (!nodeName || !isTrue(claim, "Registered")) return undefined;
    // The cache may only be behind, so its silence is not enough.
    const node = nodeOf(caches, claim) ?? (await kube.nodes.get(nodeName, { signal }));
    if (node && !isDeleting(node)) return undefined;
    // The cloud controller manager deletes the Node of a VM that is gone, often before garbage collection has looked.
    const isVmGone = await operator.machines.find(claim.metadata.name, signal).then(
      (vm) => !vm || vm.state === "Deleting",
      // The drain of a Node that still works need not wait for Azure.
      (error) => (isTrue(node, "Ready") ? false : Promise.reject(error)),
    );
    return isVmGone ? VM_NOT_FOUND : { cause: "NodeDeleted", message: "its Node was deleted" };
  }

  function hasWorkingNode({ metadata: { name } }: NodeClaim): boolean {
    const [node] = caches.nodes.byIndex("providerID", operator.machines.providerID(name));
    return isTrue(node, "Ready") && node?.metadata.labels?.[Label.initialized] === "true";
  }

  /** Deletes the claim if its time is up, and otherwise says when it will be. */
  async function enforceDeadline(name: string, signal: AbortSignal): Promise<Outcome> {
    const claim = caches.claims.get(name);
    if (!claim || isDeleting(claim)) return {};
    const deadline = nextDeadline(claim, {
      ...settings,
      leaderSince: context.leaderSince(),
      isCreatingVm: isCreatingVm(claim),
      hasWorkingNode: hasWorkingNode(claim),
    });
    if (!deadline) return {};
    const { at, ...removal } = deadline;
    if (at > clock.now()) return { requeueAfterMs: at - clock.now() };
    await retire(claim, removal, signal);
    return {};
  }

  return {
    name: "nodeclaim.lifecycle",
    // A launch may wait its turn in Azure's rate limits, and must not keep the others waiting too.
    concurrency: 500,
    watch(enqueue) {
      caches.onClaimChange((claim) => enqueue(claim.metadata.name));
      // Until it is Launched, a claim has no provider ID by which its Node would wake it.
      caches.nodes.onChange((node, before) => {
        const name = node?.spec?.providerID && !before?.spec?.providerID && claimNameOf(node.metadata.name);
        if (name) enqueue(name);
      });
    },
    async reconcile(name, signal) {
      const found = claimOf(caches, name);
      if (!found) return {};
      if (isDeleting(found)) return hasFinalizer(found, Finalizer.termination) ? terminate(found, signal) : {};

      const claim = await adopt(found, signal).catch(async (error) => {
        if (signal.aborted || isConflict(error) || isTrue(found, "Launched")) throw error;
        await writeClaimStatus(context, found, { Launched: falseBecause("ReconcileFailed", messageOf(error)) }, signal);
        throw error;
      });
      if (!isTrue(claim, "Launched") && lifetimeOf(claim.spec) < settings.shortestLifetimeMs)
        return enforceDeadline(name, signal);
      const loss = await lossOfNode(claim, signal);
      if (loss) {
        await retire(claim, loss, signal);
        return {};
      }
      const stage = isTrue(claim, "Launched") ? join : launch;
      const progress = await stage(claim, signal).catch(async (error) => {
        // A stage that always fails must still time out.
        await enforceDeadline(name, signal);
        throw error;
      });
      // Just launched, it first gets a pass at joining: its Node may have been there all along.
      if (stage === launch && isTrue(caches.claims.get(name), "Launched")) return { requeueAfterMs: 0 };
      return soonest(progress, await enforceDeadline(name, signal));
    },
  };
}

import { falseBecause, isTrue } from "../../shared/api/conditions.ts";
import { Finalizer, Label } from "../../shared/api/names.ts";
import { hasFinalizer, isDeleting, type NodeClaim } from "../../shared/api/objects.ts";
import { isConflict, isNotFound, KubeError } from "../../shared/kube/errors.ts";
import { lifetimeOf } from "../../shared/model/readiness.ts";
import { deleteClaim } from "../../shared/planner/actions.ts";
import { isResumed, RESUMED_ANNOTATION } from "../../shared/planner/deadline.ts";
import { METHODS } from "../../shared/planner/decide.ts";
import { isSpotEviction } from "../../shared/planner/launch-backoff.ts";
import { type Removal, VM_NOT_FOUND } from "../../shared/planner/removal.ts";
import { claimNameOf, isAlive } from "../../shared/provider/launch/instance.ts";
import { timestamp } from "../../shared/util/clock.ts";
import { messageOf } from "../../shared/util/errors.ts";
import { claimOf, nodeAhead, nodeOf, withProviderID } from "../runtime/caches.ts";
import type { ControllerContext } from "../runtime/context.ts";
import { type Controller, type ReconcileResult, soonest } from "../runtime/controller.ts";
import { annotateClaim, writeClaimStatus } from "../runtime/status.ts";
import { joinStage } from "./join.ts";
import { launchStage } from "./launch/stage.ts";
import { terminationStage } from "./termination.ts";

/** Takes a claim from creation to a working node, and from deletion to nothing. */
export function claimLifecycle(context: ControllerContext): Controller {
  const { kube, caches, operator, planner, executor, events, settings, clock } = context;
  const launch = launchStage(context);
  const join = joinStage(context, context.claimMetrics);
  const terminate = terminationStage(context);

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

  /** Why the claim must be deleted, if it has lost its Node. */
  async function lossOfNode(claim: NodeClaim, signal: AbortSignal): Promise<Removal | undefined> {
    const nodeName = claim.status?.nodeName;
    if (!nodeName || !isTrue(claim, "Registered")) return undefined;
    // The cache may only be behind, so its silence is not enough.
    const node = nodeOf(caches, claim) ?? (await kube.nodes.get(nodeName, { signal }));
    const isNodeLost = !node || isDeleting(node);
    // Azure may take a spot VM without a notice, and the first sign of that is a Node that is not Ready.
    const mayBeEvicted = isSpotEviction(claim, "VmNotFound") && isTrue(claim, "Initialized") && !isTrue(node, "Ready");
    if (!isNodeLost && !mayBeEvicted) return undefined;
    // The cloud controller manager deletes the Node of a VM that is gone, often before garbage collection has looked.
    const isVmGone = await operator.backends
      .of(claim)
      .find(claim.metadata.name, signal)
      .then(
        (instance) => !isAlive(instance),
        // The drain of a Node that still works need not wait for Azure.
        (error) => (isTrue(node, "Ready") || !isNodeLost ? false : Promise.reject(error)),
      );
    if (isVmGone) return VM_NOT_FOUND;
    return isNodeLost ? { cause: "NodeDeleted", message: "its Node was deleted" } : undefined;
  }

  /** An admission policy may forbid our patch of the Node, and only the log would say so. */
  async function joinOrSayWhy(claim: NodeClaim, signal: AbortSignal): Promise<ReconcileResult> {
    try {
      return await join(claim, signal);
    } catch (error) {
      if (!(error instanceof KubeError) || isConflict(error) || isNotFound(error)) throw error;
      const message = `the API server refused our patch of its Node: ${messageOf(error)}`;
      const step = isTrue(claim, "Registered") ? "Initialized" : "Registered";
      await writeClaimStatus(context, claim, { [step]: falseBecause("NodePatchRefused", message) }, signal);
      events.warning(claim, "NodePatchRefused", message);
      throw error;
    }
  }

  /** Deletes the claim if its time is up, and otherwise says when it will be. */
  async function enforceDeadline(name: string, signal: AbortSignal): Promise<ReconcileResult> {
    let claim = caches.claims.get(name);
    if (!claim || isDeleting(claim)) return {};
    if (isResumed(claim, context.leaderSince(), settings))
      claim = await annotateClaim(context, claim, { [RESUMED_ANNOTATION]: timestamp(clock.now()) }, signal);
    // A Node may have come before the claim has its provider ID.
    const node = nodeAhead(caches, claim, operator.backends.of(claim).providerID(claim));
    const state = planner.stateOf(node ? withProviderID(claim, node.spec?.providerID) : claim, node, []);
    return planner.run(planner.world(state), [METHODS.deadlines], signal);
  }

  return {
    name: "nodeclaim.lifecycle",
    // A launch may wait its turn in Azure's rate limits, and must not keep the others waiting too.
    concurrency: 500,
    watch(enqueue) {
      caches.onClaimChange((claim) => enqueue(claim.metadata.name));
      caches.pods.onChange((pod, before) => {
        const node = pod ? undefined : caches.nodes.get(before?.spec?.nodeName ?? "");
        // A drain goes on as soon as a pod has ended.
        for (const claim of caches.claims.byIndex("providerID", node?.spec?.providerID).filter(isDeleting))
          enqueue(claim.metadata.name);
      });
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
        await executor.write(deleteClaim(claim, loss), signal);
        return {};
      }
      const stage = isTrue(claim, "Launched") ? joinOrSayWhy : launch;
      const progress = await stage(claim, signal).catch(async (error) => {
        // A stage that always fails must still time out. After a conflict it has not had its try yet.
        if (!isConflict(error)) await enforceDeadline(name, signal);
        throw error;
      });
      // Just launched, it first gets a pass at joining: its Node may have been there all along.
      if (stage === launch && isTrue(caches.claims.get(name), "Launched")) return { requeueAfterMs: 0 };
      return soonest(progress, await enforceDeadline(name, signal));
    },
  };
}

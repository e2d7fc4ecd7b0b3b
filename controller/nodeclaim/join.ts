import { LRUCache } from "lru-cache";
import { falseBecause, isTrue, TRUE, unknownBecause } from "../../shared/api/conditions.ts";
import { Label } from "../../shared/api/names.ts";
import { SECOND } from "../../shared/util/clock.ts";
import type { ClaimMetrics } from "../runtime/claim-metrics.ts";
import type { ControllerContext } from "../runtime/context.ts";
import type { Stage } from "../runtime/stage.ts";
import { writeClaimStatus } from "../runtime/status.ts";
import { judgeInitialization, planRegistration, planSoftening } from "./join-plan.ts";

/** How long the taint manager is given to see a softened taint. */
const SOFTENING_MS = SECOND;

/** Registers and then initializes the Node of a launched claim. Neither is ever undone. */
export function joinStage(context: ControllerContext, metrics: ClaimMetrics): Stage {
  const { kube, caches, events, clock } = context;
  // The limit is for claims that are deleted during that wait.
  const opensAt = new LRUCache<string, number>({ max: 5000 });
  return async (claim, signal) => {
    if (isTrue(claim, "Initialized")) return {};
    const [found, ...twins] = caches.nodes.byIndex("providerID", claim.status?.providerID);
    const isRegistered = isTrue(claim, "Registered");
    if (!found || twins.length > 0) {
      const verdict = found
        ? falseBecause("MultipleNodesFound", "several Nodes have this provider ID; delete those that are not the VM's")
        : unknownBecause("NodeNotFound", "waiting for the VM to register its Node");
      await writeClaimStatus(context, claim, { [isRegistered ? "Initialized" : "Registered"]: verdict }, signal);
      return {};
    }

    let node = found;
    const { name } = node.metadata;
    const softening = isRegistered ? undefined : planSoftening(node);
    if (softening) {
      node = caches.nodes.observe(await kube.nodes.patchAsRead(node, softening, { signal }));
      opensAt.set(name, clock.now() + SOFTENING_MS);
    }
    const waitMs = (opensAt.get(name) ?? 0) - clock.now();
    if (waitMs > 0) return { requeueAfterMs: waitMs };
    opensAt.delete(name);

    const registration = isRegistered ? undefined : planRegistration(claim, node);
    if (registration) node = caches.nodes.observe(await kube.nodes.patchAsRead(node, registration, { signal }));

    const Initialized = judgeInitialization(claim, node);
    if (Initialized.status === "True" && node.metadata.labels?.[Label.initialized] !== "true") {
      const patch = { metadata: { labels: { [Label.initialized]: "true" } } };
      caches.nodes.observe(await kube.nodes.patch(name, patch, { signal }));
    }
    await writeClaimStatus(context, claim, { Registered: TRUE, Initialized }, signal, { nodeName: name });
    if (!isRegistered) {
      metrics.nodeJoined(claim);
      events.normal(claim, "Registered", `Node ${name} joined the cluster`);
    }
    return {};
  };
}

import { falseBecause, isTrue, TRUE, unknownBecause } from "../../shared/api/conditions.ts";
import { Label } from "../../shared/api/names.ts";
import type { ClaimMetrics } from "../runtime/claim-metrics.ts";
import type { ControllerContext } from "../runtime/context.ts";
import type { Stage } from "../runtime/stage.ts";
import { writeClaimStatus } from "../runtime/status.ts";
import { judgeInitialization, planRegistration } from "./join-plan.ts";

/** Registers and then initializes the Node of a launched claim. Neither is ever undone. */
export function joinStage(context: ControllerContext, metrics: ClaimMetrics): Stage {
  const { kube, caches, events } = context;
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

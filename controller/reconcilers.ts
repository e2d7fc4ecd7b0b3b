import { driftDetection } from "./claims/drift.ts";
import { inPlaceUpdates } from "./claims/in-place.ts";
import { claimLifecycle } from "./claims/lifecycle.ts";
import { claimMetrics } from "./claims/metrics.ts";
import { retirer } from "./claims/retire.ts";
import { garbageCollection } from "./collection/collect.ts";
import type { ControllerContext } from "./context.ts";
import { hashControllers } from "./hash/controllers.ts";
import { nodeClassControllers } from "./nodeclass/controllers.ts";
import { poolLifecycle } from "./pools/lifecycle.ts";
import type { Controller } from "./runtime/controller.ts";
import { unclaimedNodes } from "./termination/unclaimed-nodes.ts";

export function allControllers(context: ControllerContext): Controller[] {
  const metrics = claimMetrics(context.metrics);
  const retire = retirer(context, metrics);
  return [
    ...hashControllers(context),
    ...nodeClassControllers(context),
    claimLifecycle(context, metrics, retire),
    driftDetection(context),
    inPlaceUpdates(context),
    poolLifecycle(context, metrics, retire),
    unclaimedNodes(context, metrics),
    garbageCollection(context, retire),
  ];
}

import { LRUCache } from "lru-cache";
import { HOUR } from "../../../shared/util/clock.ts";
import type { ControllerContext } from "../../runtime/context.ts";
import type { Stage } from "../../runtime/stage.ts";
import { Launch } from "./launch.ts";
import { launchMetrics } from "./metrics.ts";
import { look } from "./steps.ts";

/** Gives a claim its VM. It is called until the claim is Launched. */
export function launchStage(context: ControllerContext): Stage {
  const metrics = launchMetrics(context.metrics);
  // The limits are for claims that are deleted halfway, which never come back here.
  const underway = new LRUCache<string, Launch>({ max: 5000, ttl: HOUR, ttlAutopurge: true });

  return async (claim, signal) => {
    const { uid = "" } = claim.metadata;
    const known = underway.get(uid);
    // Between two terms of ours, another leader may have taken the launch further.
    const launch = known && !known.signal.aborted ? known : new Launch(context, metrics, claim, signal, look);
    underway.set(uid, launch);
    const outcome = await launch.advance();
    if (outcome.requeueAfterMs === undefined) underway.delete(uid);
    return outcome;
  };
}

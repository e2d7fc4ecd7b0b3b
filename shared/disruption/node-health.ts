// What a Node's conditions say of its health.
import { findCondition, isTrue } from "../api/conditions.ts";
import { NodeCondition } from "../api/names.ts";
import type { NodeClaim } from "../api/nodeclaim.ts";
import { createdAt, type Node } from "../api/objects.ts";
import { CLOCK_SKEW_MS, MINUTE } from "../util/clock.ts";

/** The nodes of an outage come back one by one. The last of them get this long to follow the others. */
const RECOVERY_MS = 5 * MINUTE;
/** A condition that turns True this soon after its Node's creation is taken for its first report. */
const STARTUP_MS = 10 * MINUTE;

/** NaN where there is no such condition. */
export const transitionOf = (object: Node | NodeClaim | undefined, type: string): number =>
  Date.parse(
    findCondition<{ type: string; status: string; lastTransitionTime?: string }>(object, type)?.lastTransitionTime ??
      "",
  );

/** Whether the Node is not Ready or unhealthy, and has been so since `time` or before. */
export function hasBeenIllSince(node: Node, time: number): boolean {
  const { ready, healthy } = NodeCondition;
  const failing = [!isTrue(node, ready) && ready, findCondition(node, healthy)?.status === "False" && healthy];
  return failing.some((type) => type && !(transitionOf(node, type) > time));
}

/** Whether the Node was ill a moment ago, as opposed to starting. */
export function hasJustRecovered(node: Node, claim: NodeClaim | undefined, now: number): boolean {
  const turnedTrueAfter = (type: string, time: number) =>
    isTrue(node, type) && transitionOf(node, type) > Math.max(time, now - RECOVERY_MS);
  const startedAt = createdAt(node) + STARTUP_MS;
  // A claim is initialized only once its Node is Ready, but AKS's health check may first report later.
  const firstReadyAt = isTrue(claim, "Initialized") ? transitionOf(claim, "Initialized") + CLOCK_SKEW_MS : startedAt;
  return turnedTrueAfter(NodeCondition.ready, firstReadyAt) || turnedTrueAfter(NodeCondition.healthy, startedAt);
}

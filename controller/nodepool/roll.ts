import { Annotation } from "../../shared/api/names.ts";
import type { NodeClaim } from "../../shared/api/nodeclaim.ts";
import { blockers } from "../../shared/disruption/blockers.ts";
import { indexPdbs, type PdbIndex } from "../../shared/state/pdbs.ts";
import { nodeOf } from "../runtime/caches.ts";
import type { ControllerContext } from "../runtime/context.ts";
import { podsOn } from "../runtime/pods.ts";
import type { Retire } from "../runtime/retire.ts";
import type { PoolPlan } from "./plan.ts";

/** Carries out a roll plan, as far as the pods on each node let it. */
export function roller({ kube, caches, events, clock }: ControllerContext, retire: Retire) {
  /** Up to `count` of the claims that nothing on their node protects. */
  async function unblocked(claims: NodeClaim[], count: number, signal: AbortSignal): Promise<NodeClaim[]> {
    const free: NodeClaim[] = [];
    let pdbs: PdbIndex | undefined;
    for (const claim of claims) {
      if (free.length >= count) break;
      pdbs ??= indexPdbs(await kube.pdbs.list({ signal }));
      const node = nodeOf(caches, claim);
      const pods = node ? await podsOn(kube, node, signal) : [];
      const [blocker] = blockers({ claim, node, pods, pdbs, now: clock.now() });
      if (blocker) events.normal(claim, "DisruptionBlocked", blocker.message);
      else free.push(claim);
    }
    return free;
  }

  /** Returns the claims that should get a replacement now. */
  return async ({ roll, allowed }: PoolPlan, signal: AbortSignal): Promise<NodeClaim[]> => {
    // Marks go first: a replacement discarded without one would look as if it had never been tried.
    const marked = new Map<NodeClaim, NodeClaim>();
    for (const { claim, target } of roll.marks) {
      const patch = { metadata: { annotations: { [Annotation.replacementAttempted]: target } } };
      marked.set(claim, caches.claims.observe(await kube.claims.patchAsRead(claim, patch, { signal })));
    }
    for (const { claim, cause } of roll.discard) await retire(claim, cause, signal);

    // Budgets and pods are asked again, as a pool may have been frozen while the new node was starting.
    const replaced = await unblocked(
      roll.finish.map(({ old }) => old),
      allowed,
      signal,
    );
    for (const old of replaced) {
      await retire(marked.get(old) ?? old, { reason: "Drifted", message: "its replacement is ready" }, signal);
    }
    return unblocked(roll.candidates, roll.starts, signal);
  };
}

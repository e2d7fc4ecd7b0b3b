import { classNameOf } from "../../shared/api/class-ref.ts";
import { Finalizer } from "../../shared/api/names.ts";
import type { NodeClass } from "../../shared/api/nodeclass.ts";
import { hasFinalizer } from "../../shared/api/objects.ts";
import { ignoring, isNotFound } from "../../shared/kube/errors.ts";
import { MINUTE } from "../../shared/util/clock.ts";
import { someOf } from "../../shared/util/words.ts";
import type { ControllerContext } from "../runtime/context.ts";
import type { Outcome } from "../runtime/controller.ts";

const REMINDER_MS = 10 * MINUTE;

/** Holds a deleted class until no claim names it. The claims are the admin's to delete. */
export function finalizer({ kube, caches, events, clock }: ControllerContext) {
  const remindedAt = new Map<string | undefined, number>();

  return async (nodeClass: NodeClass, signal: AbortSignal): Promise<Outcome> => {
    if (!hasFinalizer(nodeClass, Finalizer.nodeClass)) return {};
    const { name, uid } = nodeClass.metadata;
    const cached = caches.claims.byIndex("class", name);
    // The cache may lack a claim that was only just created.
    const claims = cached.length > 0 ? cached : await kube.claims.list({ signal });
    const names = claims
      .filter(({ spec }) => classNameOf(spec.nodeClassRef) === name)
      .map(({ metadata }) => metadata.name);
    if (names.length === 0) {
      await kube.classes.setFinalizer(nodeClass, Finalizer.nodeClass, false, { signal }).catch(ignoring(isNotFound));
      remindedAt.delete(uid);
      return {};
    }

    const dueInMs = (remindedAt.get(uid) ?? -Infinity) + REMINDER_MS - clock.now();
    if (dueInMs > 0) return { requeueAfterMs: dueInMs };
    remindedAt.set(uid, clock.now());
    events.normal(
      nodeClass,
      "WaitingOnNodeClaimTermination",
      `Waiting for these claims to be deleted: ${someOf(names.sort())}`,
    );
    return { requeueAfterMs: REMINDER_MS };
  };
}

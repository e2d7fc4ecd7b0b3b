import { classNameOf } from "../../shared/api/class-ref.ts";
import { Finalizer } from "../../shared/api/names.ts";
import type { ControllerContext } from "../runtime/context.ts";
import { type Controller, periodic } from "../runtime/controller.ts";
import { finalizer } from "./finalizer.ts";
import { statusUpdater } from "./status.ts";

export function nodeClassControllers(context: ControllerContext): Controller[] {
  const { kube, caches, operator, settings } = context;
  const [updateStatus, finalize] = [statusUpdater(context), finalizer(context)];
  let requeueAll = () => {};

  const status: Controller = {
    name: "nodeclass.status",
    concurrency: 10,
    watch(enqueue) {
      requeueAll = () => {
        for (const { metadata } of caches.classes.list()) enqueue(metadata.name);
      };
      operator.images.onMissing(requeueAll);
      caches.classes.onChange((nodeClass) => nodeClass && enqueue(nodeClass.metadata.name));
      caches.claims.onChange((claim, before) => {
        const name = claim || !before ? undefined : classNameOf(before.spec.nodeClassRef);
        if (name && caches.classes.get(name)?.metadata.deletionTimestamp) enqueue(name);
      });
    },
    async reconcile(name, signal) {
      const nodeClass = caches.classes.get(name);
      if (!nodeClass) return {};
      if (nodeClass.metadata.deletionTimestamp) return finalize(nodeClass, signal);
      const held = await kube.classes.setFinalizer(nodeClass, Finalizer.nodeClass, true, { signal });
      return updateStatus(caches.classes.observe(held), signal);
    },
  };

  const invalidation = periodic("nodeclass.image-invalidation", settings.imageCheckMs, async (signal) => {
    // A closed window can keep a class on a version that the cache has long moved past.
    const inUse = caches.classes.list().flatMap((nodeClass) => nodeClass.status?.images ?? []);
    await operator.images.check(inUse, signal);
    // Classes are few, and one that lost nothing is planned from the cache and not written.
    requeueAll();
  });

  return [status, invalidation];
}

import { isTrue } from "../../shared/api/conditions.ts";
import { Annotation } from "../../shared/api/names.ts";
import { isDeleting } from "../../shared/api/objects.ts";
import { claimOf } from "../runtime/caches.ts";
import type { ControllerContext } from "../runtime/context.ts";
import type { Controller } from "../runtime/controller.ts";

/** Brings a VM's tags and identities up to date. They are outside the hash, so that changing them replaces nothing. */
export function inPlaceUpdates({ kube, caches, operator, settings }: ControllerContext): Controller {
  const { machines } = operator;
  return {
    name: "nodeclaim.inplaceupdate",
    concurrency: 10,
    watch(enqueue) {
      caches.claims.onChange((claim) => claim && enqueue(claim.metadata.name));
      caches.classes.onChange((nodeClass, before) => {
        if (nodeClass?.metadata.generation === before?.metadata.generation) return;
        for (const claim of caches.claims.byIndex("class", nodeClass?.metadata.name)) enqueue(claim.metadata.name);
      });
    },
    async reconcile(name, signal) {
      const claim = claimOf(caches, name);
      const nodeClass = caches.classes.get(claim?.spec.nodeClassRef.name ?? "");
      if (!claim || !nodeClass || isDeleting(claim) || !isTrue(claim, "Registered")) return {};
      const { hash } = machines.desiredState(claim, nodeClass);
      if (claim.metadata.annotations?.[Annotation.inPlaceUpdateHash] === hash) return {};

      const record = async (value: string | null) => {
        const patch = { metadata: { annotations: { [Annotation.inPlaceUpdateHash]: value } } };
        caches.claims.observe(await kube.claims.patch(name, patch, { signal }));
      };
      // Half updated, the VM no longer matches the old hash, should the class be changed back meanwhile.
      if (claim.metadata.annotations?.[Annotation.inPlaceUpdateHash] !== undefined) await record(null);
      const progress = await machines.updateInPlace(claim, nodeClass, signal);
      if (progress === "done") await record(hash);
      return progress === "updating" ? { requeueAfterMs: settings.launchPollMs } : {};
    },
  };
}

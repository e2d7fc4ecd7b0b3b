import { isDeleting, type KubeObject, keyOf } from "../../shared/api/objects.ts";
import { Informer } from "../../shared/kube/informer.ts";
import type { ResourceClient } from "../../shared/kube/resource.ts";
import { SECOND } from "../../shared/util/clock.ts";
import type { SandboxContext } from "../runtime/context.ts";

/** Calls `sync` at each change of an object, and again while it fails. */
export function follow<T extends KubeObject>(
  { clock, log, signal }: SandboxContext,
  resource: ResourceClient<T>,
  sync: (object: T) => Promise<void>,
  labelSelector?: string,
): void {
  const cache = new Informer(resource, { labelSelector });
  const attempt = (object: T | undefined) => {
    if (!object || isDeleting(object) || signal.aborted) return;
    sync(object).catch((error) => {
      log.debug({ kind: resource.spec.kind, name: keyOf(object), error }, "will try again");
      clock.after(SECOND, () => attempt(cache.get(keyOf(object))));
    });
  };
  cache.onChange(attempt);
  void cache.start(signal);
}

// What provisioning notes on objects other than pods.
import type { KubeObject, MergePatch } from "../../shared/api/objects.ts";
import { ignoring, isNotFound } from "../../shared/kube/errors.ts";
import type { Informer } from "../../shared/kube/informer.ts";
import type { ResourceClient } from "../../shared/kube/resource.ts";
import { candidatesOf, whyNoAllocation } from "../../shared/provider/instance-types/allocate.ts";
import { demandOf } from "../../shared/provider/instance-types/demand.ts";
import { newClaim } from "../../shared/scheduling/new-claim.ts";
import {
  recordUnhelpful,
  UNHELPFUL_CLAIMS,
  type UnhelpfulClaim,
} from "../../shared/scheduling/provisioning/unhelpful-claims.ts";
import { OBSERVED_ALLOCATABLE, observeAllocatable } from "../../shared/scheduling/remembered-allocatable.ts";
import type { Offerings } from "../../shared/scheduling/types.ts";
import { listUnsupported, whyUnsupported } from "../../shared/state/unsupported.ts";
import { MINUTE } from "../../shared/util/clock.ts";
import type { ControllerContext } from "../runtime/context.ts";
import { type Controller, periodic } from "../runtime/controller.ts";

/** Writes only on a difference. No one else writes these annotations, so a conflict would tell us nothing. */
async function annotate<T extends KubeObject>(
  resource: ResourceClient<T>,
  cache: Informer<T>,
  { metadata }: T,
  [key, value]: [string, string | undefined],
  signal: AbortSignal,
): Promise<void> {
  if (metadata.annotations?.[key] === value) return;
  const patch = { metadata: { annotations: { [key]: value ?? null } } } as MergePatch<T>;
  const written = await resource.patch(metadata.name, patch, { signal }).catch(ignoring(isNotFound));
  if (written) cache.observe(written);
}

/** `waiting` has the short UIDs of the pods that still need a node. */
export async function rememberUnhelpful(
  { kube, caches }: ControllerContext,
  found: readonly UnhelpfulClaim[],
  waiting: ReadonlySet<string>,
  signal: AbortSignal,
): Promise<void> {
  for (const pool of caches.pools.list()) {
    await annotate(kube.pools, caches.pools, pool, [UNHELPFUL_CLAIMS, recordUnhelpful(pool, found, waiting)], signal);
  }
}

export async function rememberAllocatable(
  { kube, caches }: ControllerContext,
  offerings: Offerings,
  signal: AbortSignal,
): Promise<void> {
  const state = caches.state();
  for (const [name, nodeClass] of state.classes) {
    const observed = observeAllocatable(state, nodeClass, offerings.get(name) ?? []);
    await annotate(kube.classes, caches.classes, nodeClass, [OBSERVED_ALLOCATABLE, observed], signal);
  }
}

export function warnOfEmptyPools({ caches, events }: ControllerContext, offerings: Offerings): void {
  const state = caches.state();
  for (const pool of state.pools.values()) {
    const instanceTypes = offerings.get(state.classNameOf(pool) ?? "");
    if (pool.spec.replicas !== undefined || !instanceTypes) continue;
    const claim = newClaim(pool);
    const demand = demandOf(claim);
    if (instanceTypes.some((instanceType) => candidatesOf(instanceType, demand).length > 0)) continue;
    events.warning(
      pool,
      "NoCompatibleInstanceTypes",
      `the pool can launch nothing: ${whyNoAllocation(instanceTypes, claim)}`,
    );
  }
}

export const unsupportedKinds = ({ kube, events }: ControllerContext): Controller =>
  periodic("provisioner.unsupported", 30 * MINUTE, async (signal) => {
    for (const object of await listUnsupported(kube, signal)) {
      events.warning(object, "Unsupported", whyUnsupported(object.kind) ?? "");
    }
  });

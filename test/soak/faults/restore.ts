// A pool with its class and claims, as a backup tool brings them back: with new uids, no owners and no status.
import { Label } from "../../../shared/api/names.ts";
import { isDeleting } from "../../../shared/api/objects.ts";
import { ignoring, isConflict, isNotFound } from "../../../shared/kube/errors.ts";
import { persist } from "../patience.ts";
import { withoutControllers } from "./processes.ts";

const patchMetadata = (resource, { metadata: { name } }, metadata) =>
  persist(() => resource.patch(name, { metadata }).catch(ignoring(isNotFound)));

async function restore(kube, pool: string): Promise<void> {
  const ofPool = { labelSelector: `${Label.nodePool}=${pool}` };
  const claims = await persist(() => kube.claims.list(ofPool));
  // Or Kubernetes would delete them with their owners.
  for (const node of await persist(() => kube.nodes.list(ofPool))) {
    await patchMetadata(kube.nodes, node, { ownerReferences: null });
  }
  for (const claim of claims) await patchMetadata(kube.claims, claim, { ownerReferences: null });

  const backup = [
    [kube.classes, await persist(() => kube.classes.get(pool))],
    [kube.pools, await persist(() => kube.pools.get(pool))],
    ...claims.filter((claim) => !isDeleting(claim)).map((claim) => [kube.claims, claim]),
  ];
  for (const [resource, object] of backup) {
    const { name, labels, annotations } = object.metadata;
    await patchMetadata(resource, object, { finalizers: null });
    await persist(() => resource.delete(name));
    const restored = { metadata: { name, labels, annotations }, spec: object.spec };
    await persist(() => resource.create(restored).catch(ignoring(isConflict)));
  }
}

export const RESTORE_FAULTS = {
  async "a pool, its class and its claims restored from a backup"(stage, dice) {
    const { sandbox, notes, turns } = stage;
    const pool = dice.pick(Object.keys(notes.pools));
    notes.restores.push({ pool, at: Date.now() });
    await withoutControllers(stage, () => turns.objects(() => restore(sandbox.kube, pool)));
    return true;
  },
};

import type { NodeClass } from "../../api/nodeclass.ts";
import type { NodePool } from "../../api/nodepool.ts";
import type { KubeObject } from "../../api/objects.ts";
import { changedKnownFields, changedKnownTemplateFields } from "../../hash/changes.ts";
import { hashClassSpec, hashPoolTemplate } from "../../hash/hash.ts";
import { hashClass, hashPool } from "../../hash/proof.ts";
import {
  CURRENT_VERSION,
  classStampAnnotations,
  classStampOf,
  POOL_VERSION,
  poolStampAnnotations,
  poolStampOf,
} from "../../hash/stamp.ts";
import { baseOf } from "../../provider/images/ids.ts";
import { readPolicy } from "../../provider/images/policy.ts";
import { versionOf } from "./edits.ts";

/** Stands in for a hash that we cannot compute, of a spec that is sure to have another than before. */
const ANOTHER_HASH = "changed";

/**
 * The class as Karpenter would leave it after the edit. Its stored hash stays unless a field that we know to be hashed
 * changes, even where we would compute another. With `pinsAct`, a pin moves its images.
 */
export function settledClass(live: NodeClass | undefined, next: NodeClass, pinsAct: boolean, now: number): NodeClass {
  const stored = classStampOf(live);
  const version = stored?.version ?? CURRENT_VERSION;
  const changed = changedKnownFields(live?.spec, next.spec, versionOf(live ?? next)).map(({ field }) => field);
  const ours = live ? hashClass(live, version, now, next) : hashClassSpec(next.spec, version);
  const hash = stored && changed.length === 0 ? stored.hash : (ours.hash ?? ANOTHER_HASH);

  const { pin } = readPolicy(next.metadata.annotations).policy;
  const pinned = live?.status?.images?.map((image) =>
    pinsAct && pin ? { ...image, id: `${baseOf(image.id)}/versions/${pin}` } : image,
  );
  // Other images will be resolved, and the class's hash already replaces every node that they would.
  const images = changed.some((field) => /^(imageFamily|fipsMode|security\.trustedLaunch)/.test(field)) ? [] : pinned;
  return { ...stamped(live, next, classStampAnnotations({ hash, version })), status: { ...live?.status, images } };
}

export function settledPool(live: NodePool | undefined, next: NodePool, now: number): NodePool {
  const stored = poolStampOf(live);
  const version = stored?.version ?? POOL_VERSION;
  const isSame = changedKnownTemplateFields(live?.spec.template, next.spec.template).length === 0;
  const ours = live ? hashPool(live, version, now, next) : hashPoolTemplate(next.spec.template, version);
  const hash = stored && isSame ? stored.hash : (ours.hash ?? ANOTHER_HASH);
  return stamped(live, next, poolStampAnnotations({ hash, version }));
}

/** The generation stays, so that conditions read as they will once Karpenter has caught up. */
const stamped = <T extends KubeObject>(live: T | undefined, next: T, stamp: Record<string, string>): T => ({
  ...next,
  metadata: {
    ...next.metadata,
    generation: live?.metadata.generation,
    annotations: { ...next.metadata.annotations, ...stamp },
  },
});

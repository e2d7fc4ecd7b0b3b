import { findCondition } from "../../api/conditions.ts";
import type { NodeClass } from "../../api/nodeclass.ts";
import { POLICY_REFUSED } from "./plan.ts";
import type { ImageRequest } from "./resolve.ts";
import type { MaintenanceWindow } from "./window.ts";

/** A condition of our own, present only while a class's images need attention. It has no bearing on Ready. */
export const IMAGES_DEGRADED = "ImagesDegraded";
export const GALLERY_UNREACHABLE = "GalleryUnreachable";
export const UPGRADE = "KubernetesUpgrade";

/** What the controller asks for a class, and so what a preview must ask. `changes` are laid over its annotations. */
export function requestFor(
  nodeClass: NodeClass,
  window: MaintenanceWindow,
  now: number,
  changes: ImageRequest["annotations"] = {},
): ImageRequest {
  const ready = findCondition(nodeClass, "ImagesReady");
  // A mistyped policy or an outage must not become a way round a closed window.
  const isSettled = ready?.status === "True" || [POLICY_REFUSED, GALLERY_UNREACHABLE].includes(ready?.reason ?? "");
  return {
    spec: nodeClass.spec,
    annotations: { ...nodeClass.metadata.annotations, ...changes },
    kubernetesVersion: nodeClass.status?.kubernetesVersion ?? "",
    stored: nodeClass.status?.images ?? [],
    mayAdvance: window.state === "open" || !isSettled,
    // Otherwise a window could open and close again within the life of the cache.
    notBefore: window.state === "open" ? window.start : undefined,
    now,
  };
}

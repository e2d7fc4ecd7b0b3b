import { findCondition } from "../../api/conditions.ts";
import type { NodeClass } from "../../api/nodeclass.ts";
import { currentImages } from "./history.ts";
import { POLICY_REFUSED } from "./plan.ts";
import { ImageAnnotation, Request } from "./policy.ts";
import { releasesOf } from "./releases.ts";
import type { ImageRequest } from "./resolve.ts";
import type { MaintenanceWindow } from "./window.ts";

/** A condition of our own, present only while a class's images need attention. It has no bearing on Ready. */
export const IMAGES_DEGRADED = "ImagesDegraded";
/** Another, present only while a follower waits for a newer version to pass. */
export const IMAGES_WAITING = "ImagesWaiting";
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
  const annotations = { ...nodeClass.metadata.annotations, ...changes };
  const kubernetesVersion = nodeClass.status?.kubernetesVersion ?? "";
  const asked = annotations[ImageAnnotation.refresh];
  // A class that has images but no note of its releases, as after `kubectl replace`, has taken up just what it has.
  const taken = nodeClass.metadata.annotations?.[ImageAnnotation.pin] ? [] : currentImages(nodeClass);
  const newest = Object.fromEntries(taken.map(({ definition, version }) => [definition, version]));
  const presumed = isSettled ? { at: now, kubernetesVersion, newest } : undefined;
  return {
    spec: nodeClass.spec,
    annotations,
    kubernetesVersion,
    releases: releasesOf(nodeClass) ?? presumed,
    refresh: asked !== undefined && !asked.startsWith(Request.acknowledge),
    stored: nodeClass.status?.images ?? [],
    mayAdvance: window.state === "open" || !isSettled,
    // Otherwise a window could open and close again within the life of the cache.
    notBefore: window.state === "open" ? window.start : undefined,
    now,
  };
}

import { timestamp } from "../../util/clock.ts";
import { type StatusImage, statusImage } from "./choose.ts";
import { type GallerySource, imageId, versionIn } from "./ids.ts";
import { chooseVersion, type ImageProblem, type Listing, NONE_PASSED, type Rules } from "./precedence.ts";
import type { Unlaunchable } from "./unlaunchable.ts";
import { findVersion } from "./versions.ts";

interface Situation extends Rules {
  source: GallerySource;
  /** The class's `status.images`. */
  stored: readonly StatusImage[];
  /** They are of the operating system that the class's spec stood for before Kubernetes was upgraded. */
  storedAreOfEarlierOs?: boolean;
  unlaunchable: Unlaunchable;
}

export interface ImagePlan {
  /** What `status.images` should be. */
  images: readonly StatusImage[];
  /** Why the class must not launch anything. */
  refusal?: ImageProblem;
  warnings: ImageProblem[];
  /** It gives an image up, or takes one on trust, on the gallery's word, so it must not be made from an old answer. */
  needsFreshEvidence?: boolean;
}

export const POLICY_REFUSED = "ImagePolicyRefused";

/** The images stay, so that mending the policy does not cost the class its versions. */
export const refusePolicy = (stored: readonly StatusImage[], message: string): ImagePlan => ({
  images: stored,
  refusal: { reason: POLICY_REFUSED, message },
  warnings: [],
  needsFreshEvidence: true,
});

/** Every difference between the plan's images and the stored ones replaces nodes, so each needs a cause. */
export function planImages(listings: readonly Listing[], situation: Situation): ImagePlan {
  const { source, stored, unlaunchable, now } = situation;
  const choices = listings.map((listing) => {
    const { definition } = listing;
    const failedAt = (version: string) => unlaunchable.get(imageId(source, definition, version)) ?? 0;
    const choice = chooseVersion(listing, situation, versionIn(stored, source, definition), failedAt);
    return { ...choice, definition, warning: choice.warning ?? remarkOn(listing, choice.version, now) };
  });
  const refusal = choices.find((choice) => choice.refusal)?.refusal;
  if (refusal) return refusePolicy(stored, refusal);

  const images = choices.flatMap(({ definition, version }) =>
    version ? [statusImage(imageId(source, definition, version), definition)] : [],
  );
  const unproven = choices.find(({ version, warning }) => !version && warning?.reason === NONE_PASSED)?.warning;
  const isSwitching = stored.length > 0 && !listings.some(({ definition }) => versionIn(stored, source, definition));
  // An upgrade must not leave production unable to add a node for as long as a new operating system soaks.
  if (unproven && isSwitching && situation.storedAreOfEarlierOs) return { images: stored, warnings: [unproven] };
  if (unproven && (isSwitching || images.length === 0)) return { images: stored, refusal: unproven, warnings: [] };

  if (images.length === 0) {
    const names = listings.map(({ definition }) => definition.name).join(", ");
    const message = `the ${source.kind} galleries have no usable version of ${names} in this region`;
    return { images, refusal: { reason: "ImagesNotFound", message }, warnings: [], needsFreshEvidence: true };
  }
  const warnings = choices.flatMap(({ warning }) => warning ?? []);
  return { images, warnings, needsFreshEvidence: choices.some((choice) => choice.needsFreshEvidence) };
}

function remarkOn(
  { definition, catalogue }: Listing,
  version: string | undefined,
  now: number,
): ImageProblem | undefined {
  if (!version || catalogue.lists === "nothing") {
    const effect = version ? `using ${version}` : "it is left out";
    return { reason: "ImageMissing", message: `the gallery has no current version of ${definition.name}; ${effect}` };
  }
  const endOfLifeAt = findVersion(catalogue, version)?.endOfLifeAt;
  if (endOfLifeAt === undefined || endOfLifeAt > now) return undefined;
  const message = `${definition.name} ${version} reached its end of life on ${timestamp(endOfLifeAt).slice(0, 10)}`;
  return { reason: "ImageEndOfLife", message };
}

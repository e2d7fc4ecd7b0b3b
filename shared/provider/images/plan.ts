import { timestamp } from "../../util/clock.ts";
import { type StatusImage, statusImage } from "./choose.ts";
import type { ImageDefinition } from "./definitions.ts";
import { type GallerySource, imageId, versionIn } from "./ids.ts";
import { describePolicy, type ImagePolicy, notAVersion } from "./policy.ts";
import type { Unlaunchable } from "./unlaunchable.ts";
import {
  type Catalogue,
  findVersion,
  type GalleryVersion,
  isImageVersion,
  latestFirst,
  releasedAt,
  WITHDRAWALS,
  type Withdrawal,
  withdrawalOf,
} from "./versions.ts";

export interface Listing {
  definition: ImageDefinition;
  catalogue: Catalogue;
  /** The versions that were out when the cache was filled. Later ones wait for it to expire, unless nothing else will do. */
  released?: ReadonlySet<string>;
}

interface Situation {
  source: GallerySource;
  policy: ImagePolicy;
  /** The class's `status.images`. */
  stored: readonly StatusImage[];
  /** Whether a sound version may give way to a better one: in an open window, or after an upgrade. */
  mayAdvance: boolean;
  unlaunchable: Unlaunchable;
  now: number;
}

export interface ImageProblem {
  reason: string;
  message: string;
}

export interface ImagePlan {
  /** What `status.images` should be. */
  images: readonly StatusImage[];
  /** Why the class must not launch anything. */
  refusal?: ImageProblem;
  warnings: ImageProblem[];
  /** It gives an image up, or takes a pin, on the gallery's word, so it must not be made from an old answer. */
  needsFreshEvidence?: boolean;
}

/** The outcome for one definition. With neither a version nor a refusal, it is left out. */
type Choice = { version?: string; refusal?: string; warning?: ImageProblem; needsFreshEvidence?: boolean };

export const POLICY_REFUSED = "ImagePolicyRefused";
const MOST_LISTED = 10;

/** The images stay, so that mending the policy does not cost the class its versions. */
export const refusePolicy = (stored: readonly StatusImage[], message: string): ImagePlan => ({
  images: stored,
  refusal: { reason: POLICY_REFUSED, message },
  warnings: [],
  needsFreshEvidence: true,
});

/** Every difference between the plan's images and the stored ones replaces nodes, so each needs a cause. */
export function planImages(listings: readonly Listing[], situation: Situation): ImagePlan {
  const { source, stored } = situation;
  const choices = listings.map((listing) => ({ ...choose(listing, situation), definition: listing.definition }));
  const refusal = choices.find((choice) => choice.refusal)?.refusal;
  if (refusal) return refusePolicy(stored, refusal);

  const images = choices.flatMap(({ definition, version }) =>
    version ? [statusImage(imageId(source, definition, version), definition)] : [],
  );
  if (images.length === 0) {
    const names = listings.map(({ definition }) => definition.name).join(", ");
    const message = `the ${source.kind} galleries have no usable version of ${names} in this region`;
    return { images, refusal: { reason: "ImagesNotFound", message }, warnings: [], needsFreshEvidence: true };
  }
  const warnings = choices.flatMap(({ warning }) => warning ?? []);
  return { images, warnings, needsFreshEvidence: choices.some((choice) => choice.needsFreshEvidence) };
}

function choose(listing: Listing, situation: Situation): Choice {
  const { definition, catalogue } = listing;
  const { source, stored, policy, unlaunchable } = situation;
  const current = versionIn(stored, source, definition);
  const reportedAt = (version: string) => unlaunchable.get(imageId(source, definition, version)) ?? 0;
  const withdrawal = (version: string) =>
    withdrawalOf(catalogue, version) ?? (reportedAt(version) ? "unlaunchable" : undefined);
  const suspects = catalogue.versions
    .map(({ version }) => version)
    .filter((version) => withdrawal(version) === "unlaunchable")
    .sort((a, b) => reportedAt(a) - reportedAt(b));

  let choice: Choice;
  if (policy.pin) choice = choosePinned(listing, policy.pin, current, withdrawal(policy.pin));
  else if (suspects.length > 1) choice = chooseDespite(suspects, listing, situation, current);
  else choice = chooseLatest(listing, situation, current, withdrawal);
  return { ...choice, warning: choice.warning ?? remarkOn(listing, choice.version, situation.now) };
}

/**
 * When launches find neither of two listed versions, the fault is not the versions'. Going on would walk the class
 * down to the oldest, and replace every node with it once launches work again; so it returns to the first that failed.
 */
function chooseDespite(suspects: string[], listing: Listing, situation: Situation, current?: string): Choice {
  const before = current && suspects.includes(current) ? suspects[0] : current;
  const choice = chooseLatest(listing, situation, before, (version) => withdrawalOf(listing.catalogue, version));
  if (!suspects.includes(choice.version ?? "")) return choice;
  const message = `launches did not find ${listing.definition.name} ${suspects.join(" or ")}, though the gallery lists them`;
  return { ...choice, warning: { reason: "ImageUnlaunchable", message } };
}

function choosePinned(listing: Listing, pin: string, current: string | undefined, withdrawal?: Withdrawal): Choice {
  const { definition, catalogue } = listing;
  if (!isImageVersion(pin)) return { refusal: `${notAVersion(pin)}; ${available(listing)}` };
  if (current !== pin && !findVersion(catalogue, pin)) {
    const isNeeded = current !== undefined || catalogue.versions.length > 0;
    return isNeeded ? { refusal: `${definition.name} has no version ${pin}; ${available(listing)}` } : {};
  }
  // Once taken, a pin is never left, so the version must exist now and not only in the cache.
  const choice = { version: pin, needsFreshEvidence: current !== pin };
  if (!withdrawal) return choice;
  const message = `${definition.name} ${pin} ${WITHDRAWALS[withdrawal]}, but stays because it is pinned`;
  return { ...choice, warning: { reason: "PinnedImageWithdrawn", message } };
}

function chooseLatest(
  listing: Listing,
  { policy, mayAdvance, now }: Situation,
  current: string | undefined,
  withdrawal: (version: string) => Withdrawal | undefined,
): Choice {
  const { definition, catalogue, released } = listing;
  const unlisted = current && !findVersion(catalogue, current) ? [{ version: current }] : [];
  const sound = latestFirst([...catalogue.versions, ...unlisted]).filter(({ version }) => !withdrawal(version));
  const allowed = sound.filter((candidate) => allows(policy, catalogue, candidate, now)).map(({ version }) => version);
  if (current && !mayAdvance && allowed.includes(current)) return { version: current };

  const lost = current && withdrawal(current);
  const version = allowed.find((version) => version === current || (released?.has(version) ?? true)) ?? allowed[0];
  if (version) return { version, needsFreshEvidence: Boolean(lost) };
  if (sound.length > 0)
    return { refusal: `no version of ${definition.name} is ${describePolicy(policy)}; ${available(listing)}` };
  if (lost !== "unlaunchable") return { needsFreshEvidence: Boolean(lost) };
  // One failed launch is too little to leave a class with no image, and its nodes with nothing to be replaced by.
  const message = `${definition.name} ${current} ${WITHDRAWALS[lost]}, and the gallery has no other version`;
  return { version: current, warning: { reason: "ImageUnlaunchable", message } };
}

function allows({ skip, minimumAgeMs }: ImagePolicy, catalogue: Catalogue, candidate: GalleryVersion, now: number) {
  if (skip.includes(candidate.version)) return false;
  // A version of unknown age has not been shown to be old enough.
  return !minimumAgeMs || now - (releasedAt(catalogue, candidate) ?? now) >= minimumAgeMs;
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

function available({ catalogue }: Listing): string {
  const versions = catalogue.versions.filter(({ excluded }) => !excluded).map(({ version }) => version);
  const rest = versions.length > MOST_LISTED ? ` and ${versions.length - MOST_LISTED} older` : "";
  return `available: ${versions.slice(0, MOST_LISTED).join(", ") || "none"}${rest}`;
}

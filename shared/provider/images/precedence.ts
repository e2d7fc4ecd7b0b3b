// Which version of one image definition a class gets. The rules are numbered as in docs/images.md, "Order of precedence".
import type { ImageDefinition } from "./definitions.ts";
import type { Image } from "./history.ts";
import { describePolicy, type ImagePolicy, notAVersion } from "./policy.ts";
import type { Staging } from "./staging.ts";
import {
  type Catalogue,
  compareVersions,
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
  /** The versions that the class has taken up. Later ones wait their turn, unless nothing else will do. */
  released?: ReadonlySet<string>;
}

export interface ImageProblem {
  reason: string;
  message: string;
}

export interface Rules {
  policy: ImagePolicy;
  staging?: Staging;
  /** Whether a sound version may give way to a better one: in an open window, or after an upgrade. */
  mayAdvance: boolean;
  /** The admin has asked for the newest now. */
  refresh?: boolean;
  now: number;
}

/** With neither a version nor a refusal, the definition is left out. */
export interface Choice {
  version?: string;
  refusal?: string;
  warning?: ImageProblem;
  needsFreshEvidence?: boolean;
}

export const NONE_PASSED = "NoImagePassed";
const MOST_LISTED = 10;

/** `failedAt` tells when a launch last did not find a version, or 0. */
export function chooseVersion(
  listing: Listing,
  rules: Rules,
  current: string | undefined,
  failedAt: (version: string) => number,
): Choice {
  const { definition, catalogue } = listing;
  const { pin } = rules.policy;
  const withdrawal = (version: string) =>
    withdrawalOf(catalogue, version) ?? (failedAt(version) ? "unlaunchable" : undefined);
  // 1. A pin. Own images never come this far.
  if (pin) return choosePinned(listing, pin, current, withdrawal(pin));

  const suspects = catalogue.versions
    .map(({ version }) => version)
    .filter((version) => withdrawal(version) === "unlaunchable")
    .sort((a, b) => failedAt(a) - failedAt(b));
  if (suspects.length < 2) return chooseUnpinned(listing, rules, current, withdrawal);

  // When launches find neither of two listed versions, the fault is not the versions'. Going on would walk the class
  // down to the oldest, and replace every node with it once launches work again; so it returns to the first that failed.
  const { passed, had = [], bad = [] } = rules.staging ?? {};
  const mayReturnTo = (version: string) =>
    ![...bad, ...rules.policy.skip].includes(version) && (!passed || versionsIn(had, definition).includes(version));
  const before =
    current && suspects.includes(current) ? suspects.find((it) => it === current || mayReturnTo(it)) : current;
  const choice = chooseUnpinned(listing, rules, before, (version) => withdrawalOf(catalogue, version));
  if (!suspects.includes(choice.version ?? "")) return choice;
  const message = `launches did not find ${definition.name} ${suspects.join(" or ")}, though the gallery lists them`;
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

const versionsIn = (images: readonly Image[], { name }: ImageDefinition) =>
  images.filter(({ definition }) => definition === name).map(({ version }) => version);

function chooseUnpinned(
  listing: Listing,
  rules: Rules,
  current: string | undefined,
  withdrawal: (version: string) => Withdrawal | undefined,
): Choice {
  const { definition, catalogue, released } = listing;
  const { policy, staging = { had: [], bad: [] }, mayAdvance, refresh, now } = rules;
  const had = [...versionsIn(staging.had, definition), ...(current ? [current] : [])];
  const passed = staging.passed && versionsIn(staging.passed, definition);

  // The shared galleries list only their newest version, though the older ones still launch.
  const unlisted = [...new Set([...had, ...(passed ?? [])])].filter((version) => !findVersion(catalogue, version));
  const known = latestFirst([...catalogue.versions, ...unlisted.map((version) => ({ version }))]);
  // 2. What is ruled out.
  const sound = known.filter(({ version }) => !withdrawal(version));
  const isRejected = (version: string) => policy.skip.includes(version) || staging.bad.includes(version);
  const allowed = sound
    .filter((candidate) => !isRejected(candidate.version) && isOldEnough(policy, catalogue, candidate, now))
    .map(({ version }) => version);

  // 3. The rings. For a class that follows none, the releases that it has taken up stand in their place (5).
  const isDue = (version: string) => (passed ?? [...(released ?? allowed)]).includes(version);
  const candidates = allowed.filter((version) => !passed || isDue(version) || had.includes(version));
  const older = current && isRejected(current) ? candidates.filter((it) => compareVersions(it, current) < 0) : [];
  const base =
    candidates.find((version) => version === current) ??
    older.find((version) => had.includes(version)) ??
    older[0] ??
    candidates.find((version) => isDue(version) || (passed && had.includes(version))) ??
    candidates[0];
  if (!base) return withoutCandidate(listing, rules, current, current ? withdrawal(current) : undefined, sound);

  // Having gone back from a version, the class does not creep up to one in between that it never ran.
  const isInBetween = (version: string) =>
    !had.includes(version) && had.some((left) => isRejected(left) && compareVersions(version, left) < 0);
  // 4 and 5. The window, and a soak. 6. The candidates are latest first.
  const isHeld = !mayAdvance || (base === current && staging.isSoakingForOthers && !refresh);
  const version = isHeld ? base : candidates.find((it) => it === base || (isDue(it) && !isInBetween(it)));
  // What has passed may have been withdrawn since the last look.
  const isTakenOnTrust = passed !== undefined && !had.includes(version ?? "");
  return { version, needsFreshEvidence: isTakenOnTrust || Boolean(current && withdrawal(current)) };
}

function withoutCandidate(
  listing: Listing,
  { policy, staging }: Rules,
  current: string | undefined,
  lost: Withdrawal | undefined,
  sound: readonly GalleryVersion[],
): Choice {
  const { name } = listing.definition;
  const isBad = current !== undefined && staging?.bad.includes(current) && !policy.skip.includes(current);
  const keep = (reason: string, message: string) => ({ version: current, warning: { reason, message } });
  if (staging?.passed && (lost || isBad || (!current && sound.length > 0))) {
    const trouble = current ? `${current} ${lost ? WITHDRAWALS[lost] : "is marked bad"}` : "needs a version";
    return keep(NONE_PASSED, `${name} ${trouble}, but ${staging.whyNonePassed}`);
  }
  if (isBad && !lost) return keep("ImageMarkedBad", `${name} ${current} stays, as there is no other version to go to`);
  if (sound.length > 0) {
    const wanted = describePolicy(policy) ?? "left that is not marked bad";
    return { refusal: `no version of ${name} is ${wanted}; ${available(listing)}` };
  }
  if (lost !== "unlaunchable") return { needsFreshEvidence: Boolean(lost) };
  // One failed launch is too little to leave a class with no image, and its nodes with nothing to be replaced by.
  return keep("ImageUnlaunchable", `${name} ${current} ${WITHDRAWALS[lost]}, and the gallery has no other version`);
}

/** A version of unknown age has not been shown to be old enough. */
const isOldEnough = ({ minimumAgeMs }: ImagePolicy, catalogue: Catalogue, candidate: GalleryVersion, now: number) =>
  !minimumAgeMs || now - (releasedAt(catalogue, candidate) ?? now) >= minimumAgeMs;

function available({ catalogue }: Listing): string {
  const versions = catalogue.versions.filter(({ excluded }) => !excluded).map(({ version }) => version);
  const rest = versions.length > MOST_LISTED ? ` and ${versions.length - MOST_LISTED} older` : "";
  return `available: ${versions.slice(0, MOST_LISTED).join(", ") || "none"}${rest}`;
}

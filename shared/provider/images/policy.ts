import { parseDurationMs } from "../../api/duration.ts";
import { ours } from "../../api/names.ts";
import { DAY } from "../../util/clock.ts";
import { describeImage } from "./ids.ts";
import { isImageVersion } from "./versions.ts";

/** Annotations on a class, and so outside its hash. */
export const ImageAnnotation = {
  pin: ours("image-version"),
  minimumAge: ours("image-minimum-age"),
  skip: ours("image-skip-versions"),
  ownImages: ours("image-ids"),
  /** Set to ask for a fresh look at the galleries; the controller removes it once it has had one. */
  refresh: ours("refresh-images"),
  /** The controller's note of images that launches did not find, which must outlive a restart. */
  unlaunchable: ours("unlaunchable-images"),
} as const;

export interface ImagePolicy {
  pin?: string;
  minimumAgeMs?: number;
  skip: string[];
  /** Versions in the admin's own gallery, in order of preference. With any, AKS's galleries are not used. */
  ownImages: string[];
}

type Annotations = Record<string, string | undefined> | undefined;

const MOST_OWN_IMAGES = 8;
const LONGEST_QUOTE = 240;
const quote = (text: string) =>
  JSON.stringify(text.length > LONGEST_QUOTE ? `${text.slice(0, LONGEST_QUOTE)}...` : text);
const listIn = (text = "") => [...new Set(text.split(/[\s,]+/).filter(Boolean))];

/** Go's durations have no days, which are the natural unit here. */
function parseAgeMs(text: string): number | undefined {
  const ms = /^\d{1,4}d$/.test(text) ? Number.parseInt(text, 10) * DAY : parseDurationMs(text);
  return ms !== undefined && ms >= 0 ? ms : undefined;
}

function isOwnImageId(id: string): boolean {
  const image = describeImage(id);
  return image?.gallery === "own" && /^\/subscriptions\//i.test(id) && isImageVersion(image.version);
}

/**
 * A policy that cannot be read is never ignored, as nodes would then get the very image that it was meant to avoid.
 * The pin is checked later, against the gallery, so that its refusal can list what is available.
 */
export function readPolicy(annotations: Annotations = {}): { policy: ImagePolicy; problem?: string } {
  const age = annotations[ImageAnnotation.minimumAge]?.trim();
  const policy = {
    pin: annotations[ImageAnnotation.pin]?.trim() || undefined,
    minimumAgeMs: age ? parseAgeMs(age) : undefined,
    skip: listIn(annotations[ImageAnnotation.skip]),
    ownImages: listIn(annotations[ImageAnnotation.ownImages]),
  };
  if (age && policy.minimumAgeMs === undefined)
    return { policy, problem: `${ImageAnnotation.minimumAge}: ${quote(age)} is not an age such as 7d or 36h` };
  return { policy, problem: problemWith(policy) };
}

function problemWith({ pin, skip, ownImages }: ImagePolicy): string | undefined {
  const malformed = skip.find((version) => !isImageVersion(version));
  if (malformed) return `${ImageAnnotation.skip}: ${notAVersion(malformed)}`;
  if (pin && skip.includes(pin)) return `${pin} is both pinned and in ${ImageAnnotation.skip}; remove it from one`;
  if (pin && ownImages.length > 0) return `set ${ImageAnnotation.pin} or ${ImageAnnotation.ownImages}, not both`;
  if (ownImages.length > MOST_OWN_IMAGES) return `${ImageAnnotation.ownImages} takes at most ${MOST_OWN_IMAGES} images`;
  const foreign = ownImages.find((id) => !isOwnImageId(id));
  if (!foreign) return undefined;
  return (
    `${quote(foreign)} is not the ID of a numbered image version in a gallery of your own; write it as ` +
    "/subscriptions/ID/resourceGroups/GROUP/providers/Microsoft.Compute/galleries/GALLERY/images/IMAGE/versions/1.2.3"
  );
}

export const notAVersion = (text: string): string => `${quote(text)} is not an image version such as 202512.18.0`;

const formatAge = (ms: number): string => (ms % DAY === 0 ? `${ms / DAY}d` : `${+((24 * ms) / DAY).toFixed(2)}h`);

/** In a few words; undefined for a class that simply follows the latest version. */
export function describePolicy({ pin, minimumAgeMs, skip, ownImages }: ImagePolicy): string | undefined {
  if (ownImages.length > 0) return "own image";
  if (pin) return `pinned to ${isImageVersion(pin) ? pin : quote(pin)}`;
  const rules = [
    minimumAgeMs && `at least ${formatAge(minimumAgeMs)} old`,
    skip.length > 0 && `not ${skip.join(", ")}`,
  ];
  return rules.filter(Boolean).join(", ") || undefined;
}

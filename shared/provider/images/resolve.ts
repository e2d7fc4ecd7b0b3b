import type { StatusImage } from "./choose.ts";
import { definitionsFor, type ImageDefinition, type ImageSpec, OLDEST_KUBERNETES, wantsFips } from "./definitions.ts";
import { type GallerySource, versionIn, versionsOf } from "./ids.ts";
import { planOwnImages } from "./own.ts";
import { type ImagePlan, planImages, refusePolicy } from "./plan.ts";
import { ImageAnnotation, readPolicy } from "./policy.ts";
import type { Listing } from "./precedence.ts";
import type { ImageProvider } from "./provider.ts";
import { areDue, holdReleases, type Releases } from "./releases.ts";
import type { Staging } from "./staging.ts";
import { parseUnlaunchable } from "./unlaunchable.ts";

export interface ImageRequest {
  spec: ImageSpec | undefined;
  /** The class's, which hold its image policy. */
  annotations: Record<string, string | undefined> | undefined;
  kubernetesVersion: string;
  /** The class's `status.images`. */
  stored: readonly StatusImage[];
  /** Whether a sound version may give way to a better one: in an open window, or after an upgrade. */
  mayAdvance: boolean;
  /** What the class has taken up so far. Without it, the releases in the provider's cache. */
  releases?: Releases;
  staging?: Staging;
  /** Releases cached before this time are looked up again. */
  notBefore?: number;
  /** Takes the gallery as it is now, for this class alone. */
  refresh?: boolean;
  now: number;
  signal?: AbortSignal;
}

export type ImageLookup = Pick<ImageProvider, "source" | "lookUp" | "ownImage">;

export interface Resolution extends ImagePlan {
  /** What the plan was made from; empty when AKS's galleries were not asked. */
  listings: Listing[];
  /** What the class has taken up with this plan. */
  releases?: Releases;
}

const areAllOf = (definitions: ImageDefinition[], images: readonly StatusImage[], source: GallerySource) =>
  images.length > 0 && definitions.filter((of) => versionIn(images, source, of)).length === images.length;

/** The images that a class should have. Throws when Azure cannot be asked. */
export async function resolveImages(provider: ImageLookup, request: ImageRequest): Promise<Resolution> {
  const { spec, annotations, kubernetesVersion, stored, refresh, signal } = request;
  const { policy, problem } = readPolicy(annotations);
  if (problem) return { ...refusePolicy(stored, problem), listings: [] };

  const { source } = provider;
  const definitions = definitionsFor(spec, kubernetesVersion);
  const unlaunchable = parseUnlaunchable(annotations?.[ImageAnnotation.unlaunchable], request.now);
  const attempt = async (fresh: boolean | undefined): Promise<Resolution> => {
    if (policy.ownImages.length > 0) {
      const images = await Promise.all(policy.ownImages.map((id) => provider.ownImage(id, { fresh, signal })));
      return { ...planOwnImages(images, { spec, definitions, stored, unlaunchable }), listings: [] };
    }
    const refusal = whyNoImages(spec, definitions, source);
    if (refusal) return { images: [], refusal, warnings: [], listings: [] };
    const found = await provider.lookUp(definitions, { ...request, inUse: stored, fresh });
    const { listings, releases } = holdReleases(found, request);
    const storedAreOfEarlierOs = areAllOf(definitionsFor(spec, OLDEST_KUBERNETES), stored, source);
    const plan = planImages(listings, { ...request, source, policy, unlaunchable, storedAreOfEarlierOs });
    return { ...plan, listings, releases };
  };

  // An own image is cached only while it is sound, so a refusal of one is always fresh.
  const takesUpReleases = refresh || (request.releases && areDue(request.releases, request));
  const resolution = await attempt(takesUpReleases);
  const isFresh = takesUpReleases || resolution.listings.every(({ catalogue }) => catalogue.fetchedAt >= request.now);
  return resolution.needsFreshEvidence && !isFresh ? attempt(true) : resolution;
}

function whyNoImages(spec: ImageSpec | undefined, definitions: ImageDefinition[], source: GallerySource) {
  if (wantsFips(spec) && source.kind === "community")
    return { reason: "SIGRequiredForFIPS", message: "FIPS images exist only in AKS's shared galleries" };
  if (definitions.length > 0) return undefined;
  const message = `AKS builds no ${spec?.imageFamily} image with this choice of FIPS and trusted launch`;
  return { reason: "ImagesNotFound", message };
}

/** Without asking Azure: whether the stored images are still of the kind that the class and its policy call for. */
export function storedImagesFit(source: GallerySource, request: ImageRequest): boolean {
  const { spec, annotations, kubernetesVersion, stored } = request;
  const { pin, skip, ownImages, follows } = readPolicy(annotations).policy;
  if (ownImages.length > 0) return stored.map(({ id }) => id).join() === ownImages.join();
  // A follower stays on the earlier operating system until the new one has passed.
  const fitting = [kubernetesVersion, ...(follows && !pin ? [OLDEST_KUBERNETES] : [])];
  const isAllowed = (version: string) => version === (pin ?? version) && !skip.includes(version);
  return (
    fitting.some((of) => areAllOf(definitionsFor(spec, of), stored, source)) && versionsOf(stored).every(isAllowed)
  );
}

import type { CommunityGalleryImageVersion } from "@azure/arm-compute";
import type { Arm } from "../azure/arm.ts";
import { ignoreNotFound, isNotFound } from "../azure/errors.ts";
import type { Clock } from "../clock.ts";
import { isRecord } from "../json.ts";
import type { ImageDefinition } from "./definitions.ts";
import { GALLERIES, type GallerySource } from "./ids.ts";
import {
  type Catalogue,
  compareVersions,
  findVersion,
  type GalleryVersion,
  isImageVersion,
  latestFirst,
} from "./versions.ts";

// Found only in preview versions, and in no SDK.
const NODE_IMAGES_API_VERSION = "2025-10-02-preview";

/** Reads AKS's galleries. It caches nothing, but callers that ask the same at once share a request and its signal. */
export class GalleryReader {
  readonly #inFlight = new Map<string, Promise<unknown>>();

  constructor(
    private readonly arm: Arm,
    private readonly source: GallerySource,
    private readonly clock: Clock,
  ) {}

  /** Every page, or an error. A list may shift between pages, so `expected` versions that it lacks are asked for by name. */
  async read(definition: ImageDefinition, expected: ReadonlySet<string>, signal?: AbortSignal): Promise<Catalogue> {
    if (this.source.kind === "shared") {
      const { rows, fetchedAt } = await this.#share("shared", () => this.#listNodeImages(signal));
      return sharedCatalogue(rows, definition, fetchedAt);
    }
    const catalogue = await this.#share(definition.name, () => this.#listVersions(definition, signal));
    if (catalogue.lists === "nothing") return catalogue;
    const absent = [...expected].filter((version) => !findVersion(catalogue, version));
    const get = (version: string) =>
      this.#share(`${definition.name}/${version}`, () => this.#getVersion(definition, version, signal));
    const found = await Promise.all(absent.map(get));
    return { ...catalogue, versions: latestFirst([...catalogue.versions, ...found.flat()]) };
  }

  #share<Result>(key: string, request: () => Promise<Result>): Promise<Result> {
    if (!this.#inFlight.has(key))
      this.#inFlight.set(
        key,
        request().finally(() => this.#inFlight.delete(key)),
      );
    return this.#inFlight.get(key) as Promise<Result>;
  }

  async #listVersions({ gallery, name }: ImageDefinition, abortSignal?: AbortSignal): Promise<Catalogue> {
    const { compute, location } = this.arm;
    const fetchedAt = this.clock.now();
    const list = compute.communityGalleryImageVersions.list(location, GALLERIES[gallery].publicName, name, {
      abortSignal,
    });
    const pages: CommunityGalleryImageVersion[][] = [];
    try {
      for await (const page of list.byPage()) pages.push(page);
    } catch (error) {
      if (pages.length > 0 || !isNotFound(error)) throw error;
      return { versions: [], lists: "nothing", fetchedAt };
    }
    return communityCatalogue(pages.flat(), fetchedAt);
  }

  async #getVersion({ gallery, name }: ImageDefinition, version: string, abortSignal?: AbortSignal) {
    const { compute, location } = this.arm;
    const item = await compute.communityGalleryImageVersions
      .get(location, GALLERIES[gallery].publicName, name, version, { abortSignal })
      .catch(ignoreNotFound);
    return item ? toVersions([{ ...item, name: version }]) : [];
  }

  async #listNodeImages(signal?: AbortSignal) {
    const { subscriptionId, location } = this.arm;
    const fetchedAt = this.clock.now();
    const path = `/subscriptions/${subscriptionId}/providers/Microsoft.ContainerService/locations/${location}/nodeImageVersions`;
    return { rows: await this.arm.list<unknown>(path, NODE_IMAGES_API_VERSION, signal), fetchedAt };
  }
}

/** The SDK gives `null` for null and an Invalid Date for a malformed one. */
const timeOf = (date: Date | null | undefined) => date?.getTime() || undefined;

const toVersions = (items: readonly CommunityGalleryImageVersion[]): GalleryVersion[] =>
  items
    .map(({ name, publishedDate, endOfLifeDate, excludeFromLatest }) => ({
      version: String(name),
      publishedAt: timeOf(publishedDate),
      endOfLifeAt: timeOf(endOfLifeDate),
      excluded: excludeFromLatest === true,
    }))
    .filter(({ version }) => isImageVersion(version));

export function communityCatalogue(items: readonly CommunityGalleryImageVersion[], fetchedAt: number): Catalogue {
  // Upstream goes by the date alone, and the first that it sees wins a tie.
  const [newest] = items.toSorted((a, b) => (timeOf(b.publishedDate) ?? 0) - (timeOf(a.publishedDate) ?? 0));
  return { versions: latestFirst(toVersions(items)), lists: "all", upstreamLatest: newest?.name, fetchedAt };
}

export function sharedCatalogue(rows: readonly unknown[], definition: ImageDefinition, fetchedAt: number): Catalogue {
  const listed = rows
    .filter(isRecord)
    // Other galleries use the same names for their definitions.
    .filter(({ os, sku }) => os === definition.gallery && sku === definition.name)
    .map(({ version }) => String(version));
  const sound = [...new Set(listed.filter(isImageVersion))].sort((a, b) => compareVersions(b, a));
  // Upstream finds nothing newer than a version that it cannot read.
  const upstreamLatest = /[^\d.]/.test(listed[0] ?? "") ? listed[0] : sound[0];
  const versions = sound.map((version) => ({ version }));
  return { versions, lists: versions.length > 0 ? "newest" : "nothing", upstreamLatest, fetchedAt };
}

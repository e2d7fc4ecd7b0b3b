import * as z from "zod/mini";
import { jsonAnnotation } from "../../api/annotations.ts";
import type { NodeClass } from "../../api/nodeclass.ts";
import { DAY } from "../../util/clock.ts";
import { time, version } from "./notes.ts";
import { ImageAnnotation } from "./policy.ts";
import type { Listing } from "./precedence.ts";
import { compareVersions, withdrawalOf } from "./versions.ts";

// Long, so that not every release replaces every node.
export const RELEASE_LIFETIME_MS = 3 * DAY;

const releases = z.object({
  at: time,
  kubernetesVersion: z.string(),
  /** By image definition. */
  newest: z.record(z.string(), version),
});

/** When a class last took up AKS's releases, and how far they went. Kept on the class, so that a restart takes none up. */
export type Releases = z.infer<typeof releases>;

export const releasesOf = (nodeClass: NodeClass): Releases | undefined =>
  jsonAnnotation(nodeClass, ImageAnnotation.releases, releases);

export const formatReleases = (value: Releases): string => JSON.stringify(z.encode(releases, value));

interface Occasion {
  releases?: Releases;
  kubernetesVersion: string;
  /** When the maintenance window opened. */
  notBefore?: number;
  refresh?: boolean;
  now: number;
}

/** Whether the class is to take up releases again. */
export const areDue = (taken: Releases, { kubernetesVersion, notBefore = 0, refresh, now }: Occasion): boolean =>
  Boolean(refresh) ||
  kubernetesVersion !== taken.kubernetesVersion ||
  notBefore > taken.at ||
  now >= taken.at + RELEASE_LIFETIME_MS;

/** Narrows each listing to the releases that the class has taken up, taking up more if it is time. */
export function holdReleases(found: readonly Listing[], occasion: Occasion) {
  const { releases: taken, kubernetesVersion, refresh, now } = occasion;
  const isDue = taken ? areDue(taken, occasion) : refresh;
  const newest: Releases["newest"] = {};
  const listings = found.map(({ definition, catalogue, released }): Listing => {
    const held = isDue ? undefined : taken?.newest[definition.name];
    const listed = catalogue.versions.filter(({ excluded }) => !excluded).map((it) => it.version);
    // A withdrawal ends the wait, as the next release is likely to be its fix.
    const stands = held !== undefined && !withdrawalOf(catalogue, held);
    const available = isDue || held ? listed : listed.filter((it) => released?.has(it) ?? true);
    const last = stands ? held : (available.toSorted(compareVersions).at(-1) ?? held);
    if (last) newest[definition.name] = last;
    return { definition, catalogue, released: new Set(listed.filter((it) => last && compareVersions(it, last) <= 0)) };
  });
  return { listings, releases: { at: taken && !isDue ? taken.at : now, kubernetesVersion, newest } };
}

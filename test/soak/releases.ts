// AKS's releases of node images, which one class takes first and a second after it. The other classes are pinned.
import { versionsOf } from "../../shared/provider/images/ids.ts";
import { ImageAnnotation } from "../../shared/provider/images/policy.ts";
import { SECOND } from "../../shared/util/clock.ts";
import { imagesOf } from "../support/images.ts";
import { persist } from "./patience.ts";

export const RINGS = { canary: "rolling", follower: "elastic", soakMs: 30 * SECOND };

export const isInRing = (pool: string) => [RINGS.canary, RINGS.follower].includes(pool);

export const versionOf = (id: string | undefined): string | undefined => id && versionsOf([{ id }])[0];

export async function noteFirstRelease({ sandbox, notes }): Promise<void> {
  const [version] = await imagesOf(sandbox).inStatus(RINGS.canary);
  notes.releases.push({ at: 0, version });
}

export async function formRings({ sandbox, notes: { pools, releases } }): Promise<void> {
  const { annotate } = imagesOf(sandbox);
  const { pin, follows, soak } = ImageAnnotation;
  await annotate(RINGS.follower, { [follows]: RINGS.canary, [soak]: `${RINGS.soakMs}ms` });
  for (const name of Object.keys(pools)) if (!isInRing(name)) await annotate(name, { [pin]: releases[0].version });
}

export const nextVersion = ({ notes }) => `209901.${10 + notes.releases.length}.0`;

/** Every class is asked to look at once, which must move neither a pinned class nor the follower. */
export async function release(stage): Promise<void> {
  const { sandbox, notes } = stage;
  const version = nextVersion(stage);
  notes.releases.push({ at: Date.now(), version });
  await sandbox.azure.publishImage({ version });
  for (const name of Object.keys(notes.pools)) {
    await persist(() => imagesOf(sandbox).annotate(name, { [ImageAnnotation.refresh]: version }));
  }
}

import type { NodeClass } from "../../shared/api/nodeclass.ts";
import { findDefinition } from "../../shared/provider/images/definitions.ts";
import { describeImage } from "../../shared/provider/images/ids.ts";
import type { ImageLookup } from "../../shared/provider/images/resolve.ts";
import type { Catalogue } from "../../shared/provider/images/versions.ts";
import { UserError } from "../../shared/util/errors.ts";
import type { Context } from "./context.ts";
import type { Galleries } from "./galleries.ts";

/**
 * What the galleries list, by definition. It asks about the definitions that the class has now, so that it also works
 * beside a Karpenter that chooses others.
 */
export async function imageCatalogues(
  { snapshot }: Context,
  { metadata, status }: NodeClass,
  galleries: Galleries,
): Promise<Record<string, Catalogue>> {
  const inUse = status?.images ?? [];
  const definitions = inUse.flatMap(({ id }) => {
    const image = describeImage(id);
    return (image?.distro && findDefinition(image.definition)) || [];
  });
  if (definitions.length === 0) return {};
  if (snapshot) {
    const saved = snapshot.content.images.find(({ nodeClass }) => nodeClass === metadata.name);
    if (saved && "catalogues" in saved) return saved.catalogues;
    throw new UserError(`the snapshot has no image versions (${saved?.problem ?? "it lacks the class"})`);
  }
  const listings = await (await galleries.providerFor(inUse)).lookUp(definitions, { kubernetesVersion: "", inUse });
  return Object.fromEntries(listings.map(({ definition, catalogue }) => [definition.name, catalogue]));
}

/** The galleries, or what a snapshot saved of them: the definitions that its classes had, and no image of the admin's own. */
export async function imageLookup(
  { snapshot }: Context,
  inUse: readonly { id: string }[],
  galleries: Galleries,
): Promise<ImageLookup> {
  if (!snapshot) return galleries.providerFor(inUse);
  const saved = new Map(
    snapshot.content.images.flatMap((each) => ("catalogues" in each ? Object.entries(each.catalogues) : [])),
  );
  const lacks = (what: string) => new UserError(`the snapshot does not have ${what}`);
  return {
    source: galleries.sourceFor(inUse),
    ownImage: (id) => Promise.reject(lacks(id)),
    lookUp: async (definitions) =>
      definitions.map((definition) => {
        const catalogue = saved.get(definition.name);
        if (!catalogue) throw lacks(`the versions of ${definition.name}`);
        return { definition, catalogue };
      }),
  };
}

import type { NodeClass } from "../../shared/api/nodeclass.ts";
import { findDefinition } from "../../shared/provider/images/definitions.ts";
import { describeImage } from "../../shared/provider/images/ids.ts";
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

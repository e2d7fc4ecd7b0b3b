import { Label } from "../../../shared/api/names.ts";
import type { NodeClaim } from "../../../shared/api/nodeclaim.ts";
import type { NodeClass } from "../../../shared/api/nodeclass.ts";
import { imageFor } from "../../../shared/provider/images/choose.ts";
import { describeImage, versionsOf } from "../../../shared/provider/images/ids.ts";
import type { ImagePlan } from "../../../shared/provider/images/plan.ts";
import { ImageAnnotation } from "../../../shared/provider/images/policy.ts";
import { Refusal, UserError } from "../../../shared/util/errors.ts";
import { defineCommand } from "../../cli/command.ts";
import { oneClassName } from "../../cli/names.ts";
import { changeFlags, changeImages } from "./change.ts";

export default defineCommand({
  usage: "pin <class> [image-version]",
  describe: "Hold a class on one version, or on your own image",
  options: (parser) =>
    parser
      .positional("class", { ...oneClassName, demandOption: true, describe: "An AKSNodeClass" })
      .positional("image-version", { type: "string", describe: "By default, the version that the class has now" })
      .options({
        "image-id": {
          type: "string",
          array: true,
          nargs: 1,
          conflicts: "image-version",
          describe: "A version in your own compute gallery; repeat it for another architecture",
        },
        ...changeFlags,
      }),
  examples: [
    ["images pin default", "Stay on the present version"],
    ["images pin default 202601.05.0", "Go back to a version that worked"],
    ['images pin default --image-id "$IMAGE_VERSION_ID"', "Use your own image"],
  ],
  async run(args, context) {
    const { imageVersion, imageId } = args;
    // An unset shell variable must not come out as no pin at all.
    if ([imageVersion, ...(imageId ?? [])].some((given) => given !== undefined && !/[^\s,]/.test(given)))
      throw new UserError(`the version or image ID is empty; to remove a pin, run "images unpin ${args.class}"`);
    await changeImages(context, args, {
      action: `pin ${args.class}`,
      names: [args.class],
      needsAzure: true,
      annotate: ({ nodeClass }) => ({
        [ImageAnnotation.pin]: imageId ? undefined : (imageVersion ?? presentVersion(nodeClass)),
        [ImageAnnotation.ownImages]: imageId?.join(","),
      }),
      review: requireEveryArchitecture,
    });
  },
});

function presentVersion({ metadata, status }: NodeClass): string {
  const stock = status?.images?.filter(({ id }) => describeImage(id)?.gallery !== "own");
  const [version, ...others] = versionsOf(stock);
  if (version && others.length === 0) return version;
  const has = version ? `is between ${[version, ...others].join(" and ")}` : "has none of AKS's images now";
  throw new UserError(`${metadata.name} ${has}; name a version from "images list ${metadata.name}"`);
}

/** Otherwise those nodes would be marked for a replacement that cannot be launched. */
function requireEveryArchitecture({ images }: ImagePlan, nodes: readonly NodeClaim[]): void {
  for (const { metadata } of nodes) {
    const arch = metadata.labels?.[Label.arch];
    if (arch && !imageFor(images, { arch, generations: ["1", "2"] }))
      throw new Refusal(`node ${metadata.name} is ${arch}, and none of the images is; add an --image-id for ${arch}`);
  }
}

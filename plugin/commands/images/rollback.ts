import { currentImages } from "../../../shared/provider/images/history.ts";
import { ImageAnnotation, Request } from "../../../shared/provider/images/policy.ts";
import { isFixed, nameOf, policyOf, ringsAhead } from "../../../shared/provider/images/rings.ts";
import { compareVersions } from "../../../shared/provider/images/versions.ts";
import { Refusal } from "../../../shared/util/errors.ts";
import { defineCommand } from "../../cli/command.ts";
import { oneClassName } from "../../cli/names.ts";
import { changeFlags, changeImages } from "./change.ts";

export default defineCommand({
  usage: "rollback <class>",
  describe: "Return a class to its previous version, and skip this one",
  options: (parser) =>
    parser
      .positional("class", { ...oneClassName, demandOption: true, describe: "An AKSNodeClass" })
      .options(changeFlags),
  examples: [["images rollback production --dry-run", "Where it would go, and how many nodes that replaces"]],
  run: (args, context) =>
    changeImages(context, args, {
      action: `roll ${args.class} back`,
      names: [args.class],
      request: Request.acknowledge,
      needsAzure: true,
      annotate(ring, rings) {
        const policy = policyOf(ring);
        if (isFixed(policy))
          throw new Refusal(`${args.class} is pinned; name the image to go back to with "images pin".`);
        // The definitions of a class may be a release apart, and then the trouble came with the later one.
        const versions = currentImages(ring.nodeClass).map(({ version }) => version);
        const present = versions.sort(compareVersions).at(-1);
        if (!present) throw new Refusal(`${args.class} has no image yet, so there is none to go back from.`);

        for (const other of rings.values()) {
          const isBehind = ringsAhead(other, rings).ahead.some((ahead) => nameOf(ahead) === args.class);
          if (isBehind && currentImages(other.nodeClass).some(({ version }) => version === present))
            context.warn(`${nameOf(other)} has already taken ${present}, and keeps it until you roll it back too`);
        }
        return { [ImageAnnotation.skip]: [...new Set([...policy.skip, present])].join(",") };
      },
    }),
});

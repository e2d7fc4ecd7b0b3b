import { versionsOf } from "../../../shared/provider/images/ids.ts";
import { ImageAnnotation } from "../../../shared/provider/images/policy.ts";
import {
  followersOf,
  isFixed,
  nameOf,
  policyOf,
  type Ring,
  type Rings,
  ringsAhead,
} from "../../../shared/provider/images/rings.ts";
import { describeProgress, type Progress, ringStatus, slowest } from "../../../shared/provider/images/staging.ts";
import { Refusal, UserError } from "../../../shared/util/errors.ts";
import { defineCommand } from "../../cli/command.ts";
import { oneClassName } from "../../cli/names.ts";
import { changeFlags, changeImages } from "./change.ts";

export default defineCommand({
  usage: "promote <class>",
  describe: "Let a class take the version that it is waiting for",
  options: (parser) =>
    parser
      .positional("class", { ...oneClassName, demandOption: true, describe: "An AKSNodeClass that follows another" })
      .options(changeFlags),
  examples: [["images promote production", "Skip the rest of the soak, for an urgent fix"]],
  async run(args, context) {
    let versions: string[] = [];
    await changeImages(context, args, {
      action: `promote ${args.class}`,
      names: [args.class],
      outlastsWindow: true,
      annotate(ring, rings) {
        const waiting = promotable(ring, rings, context.clock.now());
        const holdUp = slowest(waiting);
        if (holdUp?.state === "uncovered" || holdUp?.state === "unhealthy")
          context.warn(`nothing shows that this image works: ${describeProgress(holdUp, ring)}`);
        versions = [...new Set(waiting.map(({ version }) => version))];
        return { [ImageAnnotation.promoted]: versions.join(",") };
      },
      review({ images }) {
        const missing = versions.filter((version) => !versionsOf(images).includes(version));
        if (missing.length < versions.length) return;
        throw new Refusal(
          `${args.class} cannot take ${missing.join(" or ")}: it is withdrawn, or under the class's minimum age. ` +
            `"images list ${args.class}" says which.`,
        );
      },
    });
  },
});

function promotable(ring: Ring, rings: Rings, now: number): Progress[] {
  const name = nameOf(ring);
  const policy = policyOf(ring);
  if (policy.follows === undefined) {
    const followers = followersOf(ring, rings).map(nameOf).sort();
    const nextStep =
      followers.length > 0 ? `name the class that waits: ${followers.join(" or ")}` : `try "images refresh ${name}"`;
    throw new UserError(`${name} follows no class, so it waits for no soak; ${nextStep}`);
  }
  if (isFixed(policy)) throw new Refusal(`${name} is pinned, which outranks its ring; run "images unpin ${name}"`);
  const { problem } = ringsAhead(ring, rings);
  if (problem) throw new Refusal(`Cannot promote ${name}: ${problem}.`);

  const { waiting } = ringStatus(ring, rings, now);
  const stopped = waiting.find(({ state }) => state === "stopped");
  if (stopped) throw new Refusal(`Cannot promote ${name}: ${stopped.why}. "images pin" would take it all the same.`);
  if (waiting.length > 0) return waiting;
  throw new Refusal(`${name} is waiting for nothing: ${policy.follows} has no newer version that it would take.`);
}

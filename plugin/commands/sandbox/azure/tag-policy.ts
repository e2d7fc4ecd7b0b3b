import { TAG_EFFECTS } from "../../../../sandbox/azure/vocabulary.ts";
import { UserError } from "../../../../shared/util/errors.ts";
import { defineCommand, dryRunFlag, outputFlags } from "../../../cli/command.ts";
import { dirFlag } from "../flags/dir.ts";
import { connect, report } from "./connect.ts";

export default defineCommand({
  usage: "tag-policy <effect> [tag]",
  describe: "Have Azure Policy add, replace or require a tag",
  options: (parser) =>
    parser
      .positional("effect", {
        choices: [...TAG_EFFECTS, "clear"] as const,
        demandOption: true,
        describe: "What happens on every write; clear ends all policies",
      })
      .positional("tag", { type: "string", describe: "NAME=VALUE, or only NAME to require it" })
      .options({ ...dryRunFlag, ...dirFlag, ...outputFlags }),
  examples: [
    ["sandbox azure tag-policy add costCenter=42", "Add the tag wherever it is missing"],
    ["sandbox azure tag-policy require team", "Refuse resources without it"],
  ],
  async run(args, context) {
    const { effect, tag, dryRun } = args;
    if (effect === "clear") {
      if (tag !== undefined) throw new UserError("clear ends all tag policies, so it takes no tag");
      const cleared = await (await connect(args, context)).clearTagPolicies({ dryRun });
      return report(context, args, cleared, "tag policies cleared");
    }
    const [, name, value] = /^([^=]+)(?:=(.*))?$/s.exec(tag ?? "") ?? [];
    if (!name || (value === undefined) !== (effect === "require")) {
      throw new UserError(`${effect} takes a tag as ${effect === "require" ? "NAME" : "NAME=VALUE"}`);
    }
    const policy = await (await connect(args, context)).addTagPolicy({ effect, name, value, dryRun });
    await report(context, args, [policy], `every write will ${effect} the tag ${tag}`);
  },
});

import { count } from "../../../../shared/util/words.ts";
import { PROGRAM } from "../../../cli/help.ts";
import { type Check, notApplicable, ok } from "../support/check.ts";
import { REHASH } from "../support/commands.ts";
import { type Stamped, stampedOwners } from "../support/stamped.ts";

const hashVersions: Check = async (examination) => {
  const owners = (await stampedOwners(examination)).filter(({ version }) => version !== undefined);
  if (owners.length === 0) return notApplicable("No class or pool has a hash yet.");

  const mixed = owners.filter((owner) => oddClaims(owner).length > 0);
  if (mixed.length > 0) {
    const claims = new Set(mixed.flatMap(oddClaims).map(({ claim }) => claim));
    const remedy = mixed.some(({ kind }) => kind === "class")
      ? { fix: "Move the claims to the version of their class:", commands: REHASH }
      : { fix: "Karpenter migrates a pool's claims after an upgrade. If this lasts, see its log." };
    return {
      status: "failed",
      message: `Versions are mixed, which hides edits from ${count(claims.size, "claim")}.`,
      details: mixed.map((owner) => {
        const odd = oddClaims(owner);
        const versions = [...new Set(odd.map(({ version }) => version))].sort().join(" or ");
        return `${owner.title} is at ${owner.version}, with ${count(odd.length, "claim")} at ${versions}`;
      }),
      ...remedy,
    };
  }

  const classes = owners.filter(({ kind }) => kind === "class");
  if (new Set(classes.map(({ version }) => version)).size <= 1)
    return ok("Every claim is at its owner's hash version.");
  return {
    status: "warning",
    message: "The classes are at different hash versions.",
    details: classes.map(({ title, version }) => `${title} is at ${version}`),
    fix: "Karpenter migrates them after an upgrade. If this lasts, name the version that yours uses:",
    commands: [`${PROGRAM} rehash --all --to-version VERSION --dry-run`],
  };
};

/** Hashes of different versions are never compared, so no edit makes these drift. */
const oddClaims = (owner: Stamped) =>
  owner.claims.filter(({ version }) => version !== undefined && version !== owner.version);

export default hashVersions;

import { ignoring, isForbidden } from "../../../../shared/kube/errors.ts";
import { count } from "../../../../shared/util/words.ts";
import { type Check, notApplicable, ok } from "../support/check.ts";
import { REHASH } from "../support/commands.ts";
import { stampedOwners } from "../support/stamped.ts";

const hashes: Check = async (examination) => {
  const compared = (await stampedOwners(examination)).flatMap(({ title, hash, version, ourHash }) =>
    hash === undefined || version === undefined ? [] : { title, stored: hash, ...ourHash(version) },
  );
  if (compared.length === 0) return notApplicable("No class or pool has a hash yet.");
  const differing = compared.filter(({ stored, hash }) => stored !== hash);
  const all = count(compared.length, "stored hash", "stored hashes");
  if (differing.length === 0) {
    const details = compared.flatMap(({ title, ignored }) =>
      ignored ? `${title}: its hash does not depend on ${ignored.join(", ")}, as set now` : [],
    );
    return { ...ok(`We reproduce every stored hash (${compared.length}).`), ...(details.length > 0 && { details }) };
  }

  const result = {
    status: "failed",
    message: `We do not reproduce ${differing.length} of ${all}.`,
    details: differing.map(({ title, stored, hash, unhashable }) =>
      unhashable ? `${title}: ${unhashable}` : `${title}: stored ${stored}, ours ${hash}`,
    ),
  } as const;
  if (differing.every(({ awaitsKarpenter }) => awaitsKarpenter)) {
    return {
      ...result,
      status: "warning",
      message: `It is too early to vouch for ${differing.length} of ${all}.`,
      fix: "Look again in a minute. If this lasts, Karpenter is down or refuses these: see their conditions.",
    };
  }
  if (differing.some(({ unhashable }) => unhashable)) {
    return { ...result, fix: "Upgrade aks-karpenter. Until then it cannot tell what an edit of these replaces." };
  }
  if (await examination.hasController().catch(ignoring(isForbidden))) {
    return { ...result, fix: "An edit slipped past the webhook and the controller. Catch up:", commands: REHASH };
  }
  return {
    ...result,
    fix: "Just after an edit, give Karpenter a moment to store the new hash. If it lasts, Karpenter is down or hashes otherwise than we do: do not rely on diff for these, and upgrade aks-karpenter.",
  };
};

export default hashes;

import { isTrue } from "../../../../shared/api/conditions.ts";
import type { Stamp } from "../../../../shared/hash/stamp.ts";
import { ignoring, isForbidden } from "../../../../shared/kube/errors.ts";
import { count } from "../../../../shared/util/words.ts";
import { type Check, notApplicable, ok } from "../support/check.ts";
import { REHASH } from "../support/commands.ts";
import { stampedOwners } from "../support/stamped.ts";

const isUnstamped = ({ hash, version }: Partial<Stamp>) => hash === undefined || version === undefined;

/** Finds what was written while the webhook was away. */
const stamps: Check = async (examination) => {
  const classes = (await stampedOwners(examination)).filter(({ kind }) => kind === "class");
  if (classes.length === 0) return notApplicable("There are no classes.");
  const hasWebhook = Boolean(await examination.webhookConfiguration().catch(ignoring(isForbidden)));

  // Without a webhook, a claim has no stamp until it is launched.
  const claims = classes.flatMap(({ claims }) => claims).filter(({ claim }) => hasWebhook || isTrue(claim, "Launched"));
  const missed = [
    ...classes.filter(isUnstamped).map(({ title }) => title),
    ...claims.filter(isUnstamped).map(({ claim }) => `claim ${claim.metadata.name}`),
  ];
  if (missed.length === 0) {
    return ok(`Hashes are on ${count(classes.length, "class", "classes")} and ${count(claims.length, "claim")}.`);
  }
  return {
    status: hasWebhook ? "failed" : "warning",
    message: `${hasWebhook ? "The webhook missed" : "There is no hash on"} ${count(missed.length, "object")}.`,
    details: missed,
    fix: "Without a hash on both, an edit of a class does not make its claims drift. Stamp them:",
    commands: REHASH,
  };
};

export default stamps;

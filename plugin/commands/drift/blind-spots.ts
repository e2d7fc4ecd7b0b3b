import type { NodeClaim } from "../../../shared/api/nodeclaim.ts";
import { isLaunched } from "../../../shared/disruption/drift/causes.ts";
import { classStampOf } from "../../../shared/hash/stamp.ts";
import { count } from "../../../shared/util/words.ts";
import { classNameFor, type Fleet, groupBy, poolOf } from "../../cli/fleet.ts";

/** Karpenter silently finds no class drift where stamps cannot be compared, and that must not read as "up to date". */
export function blindSpots(fleet: Fleet, claims: readonly NodeClaim[]): string[] {
  const checked = claims.filter((claim) => isLaunched(claim) && poolOf(fleet, claim));
  return [...groupBy(checked, (claim) => classNameFor(fleet, claim))].flatMap(([name, members]) => {
    if (name === undefined) return [];
    const nodeClass = fleet.classes.get(name);
    const unseen = (amount: number) => `class drift goes unnoticed on ${count(amount, "claim")}`;
    if (!nodeClass) return [`${unseen(members.length)}, as class ${name} does not exist`];
    const version = classStampOf(nodeClass)?.version;
    if (!version) return [`${unseen(members.length)}, as class ${name} has no hash; see rehash ${name} --dry-run`];
    const others = members.filter((claim) => classStampOf(claim)?.version !== version).length;
    return others > 0
      ? [`${unseen(others)} of class ${name}, for want of a ${version} hash; see rehash ${name} --dry-run`]
      : [];
  });
}

import { changedFields } from "../../shared/hash/changes.ts";
import type { Stamp } from "../../shared/hash/stamp.ts";
import { stringifyJson } from "../../shared/util/json.ts";
import { count, someOf } from "../../shared/util/words.ts";
import type { ClaimGroup } from "./claim-tally.ts";
import type { Warning } from "./plan.ts";

const MOST_FIELDS_NAMED = 6;
const LONGEST_VALUE = 40;

/** What an edit does to a class's nodes once the class carries `stamp`. Nothing, unless a hashed field changes. */
export function describeImpact(
  was: unknown,
  now: unknown,
  stamp: Stamp,
  claims: ClaimGroup[],
  certainty: "will" | "may",
): Warning[] {
  const changes = changedFields(was, now, stamp.version);
  if (changes.length === 0) return [];
  const fields = changes.map((each) => `${each.field} ${show(each.was)} -> ${show(each.now)}`);

  const drifting = claims.filter(({ version, hash }) => version === stamp.version && hash && hash !== stamp.hash);
  const replaced = total(drifting.filter(({ inPool }) => inPool));
  // Nothing replaces a node that belongs to no pool.
  const stranded = total(drifting) - replaced;
  const aside = stranded > 0 ? ` and leave ${nodes(stranded)} outside any NodePool out of date` : "";
  const message = `this edit ${certainty} replace ${nodes(replaced)}${aside}: ${someOf(fields, MOST_FIELDS_NAMED)}`;
  return [{ reason: "replaces_nodes", message }];
}

const total = (groups: ClaimGroup[]) => groups.reduce((sum, group) => sum + group.count, 0);

const nodes = (amount: number) => count(amount, "node");

function show(value: unknown): string {
  const text = value === undefined ? "unset" : stringifyJson(value);
  // The end is kept, since that is where two subnet IDs differ.
  return text.length > LONGEST_VALUE ? `...${text.slice(-LONGEST_VALUE)}` : text;
}

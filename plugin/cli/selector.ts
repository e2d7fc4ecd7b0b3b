import type { Requirement } from "../../shared/api/requirement-schema.ts";
import { UserError } from "../../shared/util/errors.ts";

const LONGEST_SELECTOR = 4096;
const COMPARISONS: Record<string, Requirement["operator"]> = { ">": "Gt", ">=": "Gte", "<": "Lt", "<=": "Lte" };

function parseTerm(term: string, examples: string): Requirement {
  const [, not, key = "", rest = ""] = /^(!?)([\w./-]+)\s*(.*)$/s.exec(term) ?? [];
  if (key && !rest) return { key, operator: not ? "DoesNotExist" : "Exists" };
  if (key && !not) {
    const [, equality, value] = /^(==?|!=)\s*([\w.-]*)$/.exec(rest) ?? [];
    if (value !== undefined) return { key, operator: equality === "!=" ? "NotIn" : "In", values: [value] };
    const [, membership, list] = /^(in|notin)\s*\(([\w\s,.-]+)\)$/.exec(rest) ?? [];
    if (list) return { key, operator: membership === "in" ? "In" : "NotIn", values: list.match(/[\w.-]+/g) ?? [] };
    const [, comparison = "", bound] = /^([<>]=?)\s*(\d{1,18})$/.exec(rest) ?? [];
    const operator = COMPARISONS[comparison];
    if (operator && bound) return { key, operator, values: [bound] };
  }
  throw new UserError(`--selector cannot read "${term}"; try ${examples}`);
}

/** kubectl's label selectors, and also `>=` and `<=`. */
export function parseSelector(selector: string, examples = "team=web"): Requirement[] {
  if (selector.length > LONGEST_SELECTOR) throw new UserError(`--selector is over ${LONGEST_SELECTOR} characters long`);
  // A comma inside parentheses separates values, not terms.
  return (selector.match(/(?:\([^()]*\)|[^,])+/g) ?? []).map((term) => parseTerm(term.trim(), examples));
}

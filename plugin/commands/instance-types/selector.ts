import type { Requirement } from "../../../shared/api/requirement-schema.ts";
import { normalizeKey } from "../../../shared/api/requirements.ts";
import { UserError } from "../../../shared/util/errors.ts";
import { suggestion } from "../../../shared/util/suggest.ts";

const LONGEST_SELECTOR = 4096;
const COMPARISONS: Record<string, Requirement["operator"]> = { ">": "Gt", ">=": "Gte", "<": "Lt", "<=": "Lte" };

function parseTerm(term: string): Requirement {
  const [, not, key = "", rest = ""] = /^(!?)([\w./-]+)\s*(.*)$/s.exec(term) ?? [];
  if (key && !rest) return { key, operator: not ? "DoesNotExist" : "Exists" };
  if (key && !not) {
    const [, equality, value] = /^(==?|!=)\s*([\w.-]+)$/.exec(rest) ?? [];
    if (value) return { key, operator: equality === "!=" ? "NotIn" : "In", values: [value] };
    const [, membership, list] = /^(in|notin)\s*\(([\w\s,.-]+)\)$/.exec(rest) ?? [];
    if (list) return { key, operator: membership === "in" ? "In" : "NotIn", values: list.match(/[\w.-]+/g) ?? [] };
    const [, comparison = "", bound] = /^([<>]=?)\s*(\d{1,18})$/.exec(rest) ?? [];
    const operator = COMPARISONS[comparison];
    if (operator && bound) return { key, operator, values: [bound] };
  }
  throw new UserError(`--selector cannot read "${term}"; try sku-family=D, "sku-family in (D,E)" or "sku-cpu>4"`);
}

/** kubectl's label selectors, and also `>=` and `<=`. */
export function parseSelector(selector: string): Requirement[] {
  if (selector.length > LONGEST_SELECTOR) throw new UserError(`--selector is over ${LONGEST_SELECTOR} characters long`);
  // A comma inside parentheses separates values, not terms.
  return (selector.match(/(?:\([^()]*\)|[^,])+/g) ?? []).map((term) => parseTerm(term.trim()));
}

const shortName = (key: string) => key.slice(key.indexOf("/") + 1);

/** The label that `typed` stands for; its domain may be left out. One that no size has would filter nothing. */
export function resolveKey(typed: string, known: readonly string[]): string {
  const key = known.find((each) => each === normalizeKey(typed) || shortName(each) === typed);
  if (key) return key;
  const meant = suggestion(shortName(typed), known.map(shortName));
  throw new UserError(`sizes have no label "${typed}"; ${meant ? `did you mean "${meant}"?` : "-o yaml shows theirs"}`);
}

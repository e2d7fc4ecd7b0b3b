import { normalizeKey } from "../../../shared/api/requirements.ts";
import { UserError } from "../../../shared/util/errors.ts";
import { suggestion } from "../../../shared/util/suggest.ts";

const shortName = (key: string) => key.slice(key.indexOf("/") + 1);

/** The label that `typed` stands for; its domain may be left out. One that no size has would filter nothing. */
export function resolveKey(typed: string, known: readonly string[]): string {
  const key = known.find((each) => each === normalizeKey(typed) || shortName(each) === typed);
  if (key) return key;
  const meant = suggestion(shortName(typed), known.map(shortName));
  throw new UserError(`sizes have no label "${typed}"; ${meant ? `did you mean "${meant}"?` : "-o yaml shows theirs"}`);
}

import { closest, distance } from "fastest-levenshtein";
import { UserError } from "./errors.ts";

const MOST_LISTED = 8;

/** The known word that `word` is probably a slip for. */
export function suggestion(word: string, known: readonly string[]): string | undefined {
  const recased = known.find((candidate) => candidate.toLowerCase() === word.toLowerCase());
  if (recased) return recased;
  const nearest = known.length > 0 ? closest(word, known) : undefined;
  if (nearest && distance(word, nearest) <= Math.min(2, Math.ceil(word.length / 2))) return nearest;
  return known.find((candidate) => word.length > 2 && candidate.startsWith(word));
}

/** The error for a name that the cluster lacks. */
export function notFound(kind: string, name: string, known: readonly string[]): UserError {
  const meant = suggestion(name, known);
  const listed = known.slice(0, MOST_LISTED).join(", ") + (known.length > MOST_LISTED ? ", ..." : "");
  const nextStep = meant ? `did you mean "${meant}"?` : `the cluster has ${listed || "none"}`;
  return new UserError(`there is no ${kind} "${name}"; ${nextStep}`);
}

/** Throws for the first of `names` that the cluster lacks. */
export function requireKnown(kind: string, names: readonly string[], known: readonly string[]): void {
  const missing = names.find((name) => !known.includes(name));
  if (missing !== undefined) throw notFound(kind, missing, known);
}

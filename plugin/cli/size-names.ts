import { UserError } from "../../shared/util/errors.ts";
import { suggestion } from "../../shared/util/suggest.ts";

const bare = (name: string) => name.toLowerCase().replace(/^standard_/, "");

/** The size that `typed` stands for, in any case and with or without `Standard_`. */
export function resolveSizeName(typed: string, known: readonly string[], location: string): string {
  const names = new Map(known.map((name) => [bare(name), name]));
  const name = names.get(bare(typed));
  if (name) return name;
  const meant = names.get(suggestion(bare(typed), [...names.keys()]) ?? "");
  const nextStep = meant ? `did you mean "${meant}"?` : "instance-types lists those that it has";
  throw new UserError(`${location} has no size "${typed}"; ${nextStep}`);
}

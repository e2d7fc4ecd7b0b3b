import type { Options } from "yargs";
import { UserError } from "../../../../shared/util/errors.ts";
import { suggestion } from "../../../../shared/util/suggest.ts";

const matching = { type: "string", requiresArg: true, group: "Which calls:" } as const;

export const matchFlags = {
  operation: { ...matching, describe: "Such as create-vm or list-image-versions" },
  name: { ...matching, describe: "Name of the VM, NIC or image definition; * is a wildcard" },
  size: { ...matching, describe: "VM size" },
  zone: { ...matching, choices: ["0", "1", "2", "3"], describe: "0 means regional" },
  priority: { ...matching, choices: ["Regular", "Spot"], describe: "VM priority" },
  "later-page": { type: "boolean", group: matching.group, describe: "Only the pages of a list after its first" },
} as const satisfies Record<string, Options>;

/** For lists too long for yargs' `choices`, which would print them on one line. */
export function oneOf<Word extends string>(
  what: string,
  word: string | undefined,
  known: readonly Word[],
): Word | undefined {
  const found = known.find((candidate) => candidate === word);
  if (found || word === undefined) return found;
  const meant = suggestion(word, known);
  throw new UserError(
    `unknown ${what} "${word}"; ${meant ? `did you mean ${meant}?` : `use one of: ${known.join(", ")}`}`,
  );
}

import type { Options } from "yargs";
import { DAY } from "../../../../shared/util/clock.ts";
import { UserError } from "../../../../shared/util/errors.ts";
import { suggestion } from "../../../../shared/util/suggest.ts";
import { durationFlag } from "../../../cli/context.ts";

const matching = { type: "string", requiresArg: true, group: "Which calls:" } as const;

export const matchFlags = {
  operation: { ...matching, describe: "Such as create-vm or list-image-versions" },
  name: { ...matching, describe: "Name of the VM, NIC or image definition; * is a wildcard" },
  size: { ...matching, describe: "VM size" },
  zone: { ...matching, choices: ["0", "1", "2", "3"], describe: "0 means regional" },
  priority: { ...matching, choices: ["Regular", "Spot"], describe: "VM priority" },
  "image-version": { ...matching, describe: "Version of the VM's image" },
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

export function msOf(flag: string, text: string | undefined): number | undefined {
  const ms = text === undefined ? undefined : Math.ceil(durationFlag(flag, text));
  if (ms && ms > DAY) throw new UserError(`--${flag} can be 24h at most`);
  return ms;
}

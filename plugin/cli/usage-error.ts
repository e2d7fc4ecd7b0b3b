import { UserError } from "../../shared/util/errors.ts";
import { suggestion } from "../../shared/util/suggest.ts";
import { dashed } from "./command.ts";

/** One of yargs' complaints, in our words. `usage` is that of the command, if the line got as far as naming one. */
export function usageError(complaint: string, flags: string[], usage?: string): UserError {
  return new UserError(reword(complaint.replace(/\s*\n\s*/g, " "), flags, usage));
}

function reword(complaint: string, flags: string[], usage?: string): string {
  const command = /^Did you mean (.*)\?$/.exec(complaint)?.[1];
  if (command) return `unknown command; did you mean "${command}"?`;

  const unknown = /^Unknown arguments?: ([^,]+)/.exec(complaint)?.[1];
  if (unknown) {
    const meant = suggestion(unknown, flags);
    if (!meant && !usage) return `unknown command or flag "${unknown}"; see --help`;
    return `unknown argument "${unknown}"; ${meant ? `did you mean --${meant}?` : "see --help"}`;
  }

  const [, name, given = "", choices = ""] =
    /Argument: (\S+), Given: "(.*?)".*?, Choices: (.*?)(?: Argument: |$)/.exec(complaint) ?? [];
  if (name) {
    const known = choices.replaceAll('"', "").split(", ");
    const meant = suggestion(given, known);
    const subject = new RegExp(`[<[]${name}\\b`).test(usage ?? "") ? name : `--${name}`;
    return `${subject} cannot be "${given}"; ${meant ? `did you mean "${meant}"?` : `choose from ${known.join(", ")}`}`;
  }

  const valueless = /^Not enough arguments following: (.*)/.exec(complaint)?.[1];
  if (valueless) return `${dashed(valueless)} needs a value; see --help`;
  const required = /^Missing required arguments?: (.*)/.exec(complaint)?.[1];
  if (required) return `pass ${required.split(", ").map(dashed).join(" and ")}; see --help`;
  if (complaint.startsWith("Not enough non-option")) return `an argument is missing: ${usage}; see --help`;
  return `${complaint}; see --help`;
}

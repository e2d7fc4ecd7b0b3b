import { isForbidden, isMissingKind } from "../../../shared/kube/errors.ts";
import { messageOf } from "../../../shared/util/errors.ts";
import { CHECKS, type CheckName } from "./checks.ts";
import { type CheckResult, EarlyResult, skipped } from "./support/check.ts";
import type { Examination } from "./support/examination.ts";

export interface Result extends CheckResult {
  check: CheckName;
}

/** Always gives a result, so that an error in one check does not stop the others. */
export async function runCheck(check: CheckName, examination: Examination): Promise<Result> {
  const { default: run } = await CHECKS[check]();
  return { check, ...(await run(examination).catch(resultOf)) };
}

function resultOf(error: unknown): CheckResult {
  if (error instanceof EarlyResult) return error.result;
  if (isMissingKind(error)) return skipped("It needs Karpenter's CRDs.");
  if (isForbidden(error)) return skipped(`You may not ${deniedAction(messageOf(error))}.`);
  return {
    status: "failed",
    message: `The check broke off: ${messageOf(error)}`,
    fix: "Mend that cause, and run the check again.",
  };
}

/** The API server's sentence, less the user and the API group. */
function deniedAction(message: string): string {
  const [, verb, resource] = /cannot (\w+) (?:resource|path) "([^"]+)"/.exec(message) ?? [];
  const namespace = /in the namespace "([^"]+)"/.exec(message)?.[1];
  return verb ? `${verb} ${resource}${namespace ? ` in ${namespace}` : ""}` : `make this check: ${message}`;
}

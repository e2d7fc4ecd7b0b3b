import {
  ERROR_NAMES,
  type ErrorName,
  OPERATIONS,
  type Operation,
  THROTTLE_SCOPES,
} from "../../../../sandbox/azure/vocabulary.ts";
import { SECOND } from "../../../../shared/util/clock.ts";
import { UserError } from "../../../../shared/util/errors.ts";
import { count } from "../../../../shared/util/words.ts";
import { defineCommand, dryRunFlag, outputFlags } from "../../../cli/command.ts";
import { dirFlag } from "../flags/dir.ts";
import { matchFlags, msOf, oneOf } from "../flags/fault.ts";
import { connect, report } from "./connect.ts";
import { describeCalls, describeEffect } from "./faults.ts";

/** The call that meets each error, where that is not `create-vm`. */
const USUAL_OPERATION: Partial<Record<ErrorName, Operation>> = {
  SubnetIsFull: "create-nic",
  InvalidResourceReference: "create-nic",
  RetryableErrorDueToAnotherOperation: "create-nic",
  ReferencedResourceNotProvisioned: "create-nic",
  NicReservedForAnotherVm: "delete-nic",
  NicInUse: "delete-nic",
  VMExtensionProvisioningError: "create-extension",
};

const group = "What happens:";
const effectFlags = {
  via: { group, choices: ["reply", "poll"], describe: "How the error arrives (default: as usual on Azure)" },
  message: { group, type: "string", requiresArg: true, describe: "In place of the error's usual message" },
  "retry-after": { group, type: "string", requiresArg: true, describe: "The Retry-After header, such as 30s" },
  "throttled-by": { group, choices: THROTTLE_SCOPES, describe: "Whose limit was reached (default: provider)" },
  delay: { group, type: "string", requiresArg: true, describe: "Act at once, but answer this much later" },
  "no-answer": { group, type: "boolean", describe: "Act, then cut the connection" },
  boots: { group, type: "boolean", describe: "The VM is reported as failed, yet boots" },
  "never-boots": { group, type: "boolean", conflicts: "boots", describe: "The VM succeeds, yet never boots" },
  times: { group, type: "number", requiresArg: true, describe: "How often (default: until cleared)" },
} as const;

export default defineCommand({
  usage: "fail [error]",
  describe: "Make chosen calls fail",
  options: (parser) =>
    parser.positional("error", { type: "string", describe: `One of: ${ERROR_NAMES.join(", ")}` }).options({
      ...matchFlags,
      ...effectFlags,
      clear: { type: "boolean", describe: "End all faults instead" },
      ...dryRunFlag,
      ...dirFlag,
      ...outputFlags,
    }),
  examples: [
    ["sandbox azure fail ZonalAllocationFailed --zone 1", "Zone 1 has no capacity"],
    ["sandbox azure fail Throttled --retry-after 30s", "Throttle the creation of VMs"],
    ["sandbox azure fail --no-answer --times 1", "Create the next VM, but lose the answer"],
    ["sandbox azure fail --clear", "Back to normal"],
  ],
  async run(args, context) {
    const { name, size, zone, priority, imageVersion, laterPage, via, message, noAnswer, times, dryRun } = args;
    if (args.clear) {
      const flags = Object.keys({ ...matchFlags, ...effectFlags });
      if (args.error !== undefined || flags.some((flag) => args[flag] !== undefined)) {
        throw new UserError("--clear ends all faults, so it takes nothing that describes one");
      }
      const cleared = await (await connect(args, context)).clearFaults({ dryRun });
      return report(context, args, cleared, `${count(cleared.length, "fault")} cleared`);
    }

    if (times !== undefined && !(Number.isSafeInteger(times) && times > 0)) {
      throw new UserError("--times takes a whole number above 0");
    }
    const error = oneOf("error", args.error, ERROR_NAMES);
    const retryAfterMs = msOf("retry-after", args.retryAfter);
    const fault = {
      operation: oneOf("operation", args.operation, OPERATIONS) ?? (error && USUAL_OPERATION[error]) ?? "create-vm",
      name,
      size,
      zone,
      priority,
      imageVersion,
      laterPage,
      error,
      via,
      message,
      noAnswer,
      times,
      retryAfterSeconds: retryAfterMs && Math.ceil(retryAfterMs / SECOND),
      throttledBy: args.throttledBy,
      delayMs: msOf("delay", args.delay),
      boots: args.neverBoots ? false : args.boots || undefined,
    };
    const added = await (await connect(args, context)).fail({ ...fault, dryRun });
    const howOften = times ? count(times, "time") : "until cleared";
    await report(context, args, [added], `${describeCalls(added)}: ${describeEffect(added)}, ${howOften}`);
  },
});

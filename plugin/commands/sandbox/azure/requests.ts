import { OPERATIONS } from "../../../../sandbox/azure/vocabulary.ts";
import { defineCommand, outputFlags } from "../../../cli/command.ts";
import { dirFlag } from "../flags/dir.ts";
import { matchFlags, oneOf } from "../flags/fault.ts";
import { connect } from "./connect.ts";

export default defineCommand({
  usage: "requests",
  describe: "List the calls that Azure received",
  options: (parser) =>
    parser.options({ operation: matchFlags.operation, name: matchFlags.name, ...dirFlag, ...outputFlags }),
  examples: [["sandbox azure requests --operation create-vm -o yaml", "With their bodies, less the secrets"]],
  async run(args, context) {
    const operation = oneOf("operation", args.operation, OPERATIONS);
    await context.print({
      items: await (await connect(args, context)).requests({ operation, name: args.name }),
      columns: [
        { header: "TIME", value: (request) => new Date(request.time).toISOString().slice(11, 19) },
        { header: "OPERATION", value: (request) => request.operation },
        { header: "NAME", value: (request) => request.name },
        { header: "ANSWER", value: (request) => [request.status, request.errorCode].join(" ").trim() },
        { header: "REQUEST", value: (request) => `${request.method} ${request.path}`, wide: true },
        { header: "AGENT", value: (request) => request.userAgent.split(" ")[0], wide: true },
      ],
      whenEmpty: "There has been no such call.",
    });
  },
});

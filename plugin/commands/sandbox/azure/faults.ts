import type { ActiveFault } from "../../../../sandbox/azure/control-api.ts";
import { defineCommand, outputFlags } from "../../../cli/command.ts";
import { dirFlag } from "../flags/dir.ts";
import { connect } from "./connect.ts";

export const describeCalls = ({
  operation,
  name,
  size,
  zone,
  priority,
  imageVersion,
  laterPage,
}: ActiveFault): string =>
  [operation, name, size, zone && `zone ${zone}`, priority, imageVersion, laterPage && "later pages"]
    .filter(Boolean)
    .join(" ");

export const describeEffect = ({ error, via, delayMs, noAnswer, boots }: ActiveFault): string =>
  [
    error && (via === "poll" ? `${error} by poll` : error),
    delayMs && `${delayMs} ms late`,
    noAnswer && "no answer",
    boots !== undefined && (boots ? "boots anyway" : "never boots"),
  ]
    .filter(Boolean)
    .join(", ");

export default defineCommand({
  usage: "faults",
  describe: "List the faults that are in force",
  options: (parser) => parser.options({ ...dirFlag, ...outputFlags }),
  examples: [["sandbox azure faults", "See how often each has struck"]],
  run: async (args, context) =>
    context.print({
      items: await (await connect(args, context)).faults(),
      columns: [
        { header: "CALLS", value: describeCalls },
        { header: "EFFECT", value: describeEffect },
        { header: "HITS", value: ({ hits, times }) => (times ? `${hits}/${times}` : hits) },
      ],
      whenEmpty: "No fault is in force.",
    }),
});

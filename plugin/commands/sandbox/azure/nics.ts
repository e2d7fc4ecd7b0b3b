import type { NetworkInterface } from "../../../../sandbox/azure/control-api.ts";
import { lastSegment } from "../../../../sandbox/azure/subscription.ts";
import { defineCommand, outputFlags } from "../../../cli/command.ts";
import { dirFlag } from "../flags/dir.ts";
import { connect } from "./connect.ts";

const first = (nic: NetworkInterface) => nic.properties.ipConfigurations[0]?.properties;

export default defineCommand({
  usage: "nics",
  describe: "List the network interfaces",
  options: (parser) => parser.options({ ...dirFlag, ...outputFlags }),
  examples: [["sandbox azure nics", "Look for one that has no VM"]],
  run: async (args, context) =>
    context.print({
      items: await (await connect(args, context)).nics(),
      columns: [
        { header: "NAME", value: (nic) => nic.name },
        { header: "STATE", value: (nic) => nic.properties.provisioningState },
        { header: "ADDRESS", value: (nic) => first(nic)?.privateIPAddress },
        { header: "VM", value: (nic) => lastSegment(nic.properties.virtualMachine?.id ?? "") },
        { header: "SUBNET", value: (nic) => lastSegment(first(nic)?.subnet.id ?? ""), wide: true },
        { header: "ADDRESSES", value: (nic) => nic.properties.ipConfigurations.length, wide: true },
      ],
      whenEmpty: "There are no network interfaces.",
    }),
});

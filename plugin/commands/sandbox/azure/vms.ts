import type { VirtualMachine } from "../../../../sandbox/azure/control-api.ts";
import { defineCommand, outputFlags } from "../../../cli/command.ts";
import { age } from "../../../output/text.ts";
import { dirFlag } from "../flags/dir.ts";
import { connect } from "./connect.ts";

function imageOf({ properties }: VirtualMachine): string {
  const { id, communityGalleryImageId, exactVersion } = properties.storageProfile.imageReference;
  return `${(id ?? communityGalleryImageId)?.split("/").at(-3)}/${exactVersion}`;
}

export default defineCommand({
  usage: "vms",
  describe: "List the VMs",
  options: (parser) => parser.options({ ...dirFlag, ...outputFlags }),
  examples: [["sandbox azure vms -o json", "As Azure's REST API returns them"]],
  run: async (args, context) =>
    context.print({
      items: await (await connect(args, context)).vms(),
      columns: [
        { header: "NAME", value: (vm) => vm.name },
        { header: "STATE", value: (vm) => vm.properties.provisioningState },
        { header: "SIZE", value: (vm) => vm.properties.hardwareProfile.vmSize },
        { header: "ZONE", value: (vm) => vm.zones?.[0] },
        { header: "PRIORITY", value: (vm) => vm.properties.priority ?? "Regular" },
        { header: "AGE", value: (vm) => age(context.clock.now() - Date.parse(vm.properties.timeCreated)) },
        { header: "IMAGE", value: imageOf, wide: true },
      ],
      whenEmpty: "There are no VMs.",
    }),
});

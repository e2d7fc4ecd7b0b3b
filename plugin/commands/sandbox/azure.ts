import { defineGroup } from "../../cli/command.ts";
import fail from "./azure/fail.ts";
import faults from "./azure/faults.ts";
import { images, publishImage, withdrawImage } from "./azure/images.ts";
import { deleteVm, preemptVm, setHealth } from "./azure/incidents.ts";
import nics from "./azure/nics.ts";
import requests from "./azure/requests.ts";
import tagPolicy from "./azure/tag-policy.ts";
import vms from "./azure/vms.ts";

export default defineGroup({
  usage: "azure",
  describe: "Look into the simulated Azure, or make it misbehave",
  examples: [
    ["sandbox azure vms", "See what has been launched"],
    ["sandbox azure fail SpotQuota", "Refuse VMs for lack of spot quota"],
  ],
  commands: [
    vms,
    nics,
    images,
    requests,
    deleteVm,
    preemptVm,
    setHealth,
    publishImage,
    withdrawImage,
    tagPolicy,
    fail,
    faults,
  ],
});

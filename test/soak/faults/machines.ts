// Each fault resolves with whether it took effect.
import { withOwnerTag } from "../../../shared/provider/tags.ts";
import { tagsOf } from "../scene.ts";

export const MACHINE_FAULTS = {
  async "spot VM evicted"({ sandbox: { azure }, notes }, dice) {
    const isRunningSpot = ({ properties }) =>
      properties.priority === "Spot" && properties.provisioningState !== "Deleting";
    const vm = dice.pick((await azure.vms()).filter(isRunningSpot));
    if (!vm) return false;
    notes.evicted.push(vm.name);
    // Its deletion may have got there first.
    return azure.deleteVm(vm.name).then(Boolean, () => false);
  },

  async "VM or NIC of ours left without a claim"({ sandbox: { azure }, clusterName }, dice) {
    const name = `aks-orphan-${dice.between(0, 2 ** 31)}`;
    await azure.plant({ kind: dice.pick(["vm", "nic"]), name, tags: withOwnerTag(tagsOf(clusterName)) });
    return true;
  },
};

// What befalls many machines at once. Each fault resolves, once it is over, with whether it took effect.
import { HOUR } from "../../../shared/util/clock.ts";
import { persist, sleep, waitUntil } from "../patience.ts";
import { nextVersion, release } from "../releases.ts";
import { OUTAGE_MS, whileFailing } from "./outages.ts";

/** A node that another fault has made ill stays so. */
async function setHealth({ sandbox: { azure }, notes }, names: string[], state): Promise<void> {
  const set = async (name: string) => {
    const exists = (await azure.vms()).some((vm) => vm.name === name);
    if (exists && !notes.broken.includes(name)) await azure.setHealth({ name, ...state });
  };
  await Promise.all(names.map((name) => persist(() => set(name))));
}

export const REGION_FAULTS = {
  /** Its nodes seem to have been silent for longer than repair allows, and then they come back. */
  async "a zone lost for two minutes"(stage, dice) {
    const zone = String(dice.between(1, 3));
    const vms = (await stage.sandbox.azure.vms()).filter(({ zones }) => zones?.includes(zone)).map(({ name }) => name);
    const loss = { vms, from: Date.now(), until: Number.MAX_SAFE_INTEGER };
    stage.notes.lostZones.push(loss);
    await whileFailing(stage, [{ operation: "create-vm", zone, error: "ZonalAllocationFailed" }], async () => {
      await setHealth(stage, vms, { health: "kubelet-dead", agoMs: HOUR });
      await sleep(OUTAGE_MS);
    });
    await setHealth(stage, vms, { health: "healthy" });
    loss.until = Date.now();
    return vms.length > 0;
  },

  /** The image stays broken for as long as faults go on. */
  async "an image released that does not boot"(stage) {
    const { azure } = stage.sandbox;
    const imageVersion = await stage.turns.objects(async () => {
      const imageVersion = nextVersion(stage);
      await azure.fail({ operation: "create-vm", imageVersion, boots: false });
      await release(stage);
      return imageVersion;
    });
    const isAccepted = ({ status }) => status < 300;
    const wasLaunched = async () => (await azure.requests({ operation: "create-vm", imageVersion })).some(isAccepted);
    return waitUntil("a VM is on the new image", wasLaunched).then(
      () => true,
      () => false,
    );
  },
};

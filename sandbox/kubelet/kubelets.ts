import type { Guest, Guests, NetworkVariant } from "../azure/contract.ts";
import type { Site } from "../runtime/context.ts";
import { Kubelet } from "./kubelet.ts";
import { PodRunner } from "./pods.ts";
import { provision } from "./provision.ts";

/** What runs inside all the simulated VMs. */
export class Fleet implements Guests {
  readonly #guests = new Map<string, { kubelet: Kubelet; ended: Promise<void> }>();
  readonly #pods: PodRunner;

  constructor(
    private readonly site: Site,
    private readonly network: NetworkVariant,
  ) {
    this.#pods = new PodRunner(site, (node) => this.#guests.get(node)?.kubelet.client);
    site.signal.addEventListener("abort", () => {
      for (const name of this.#guests.keys()) this.powerOff(name);
    });
  }

  async boot(guest: Guest): Promise<void> {
    const name = guest.name.toLowerCase();
    const kubelet = new Kubelet(this.site, this.network, { ...guest, name }, this.#provision(guest));
    // An earlier VM of this name must first have been reported as gone.
    const ended = Promise.resolve(this.#guests.get(name)?.ended)
      .then(() => kubelet.run(() => this.#pods.adopt(name)))
      .catch((error) => this.site.log.debug({ vm: name, error }, "ended with the sandbox"))
      .finally(() => this.#guests.get(name)?.kubelet === kubelet && this.#guests.delete(name));
    this.#guests.set(name, { kubelet, ended });
  }

  powerOff(name: string): void {
    this.#guests.get(name.toLowerCase())?.kubelet.powerOff();
  }

  #provision(guest: Guest) {
    try {
      return provision(guest);
    } catch (error) {
      this.site.log.warn({ vm: guest.name, error }, "will not join");
      throw error;
    }
  }
}

import type { Pod } from "../../shared/api/objects.ts";

/** Since when each pod has been in some state without a break, as far as this replica has seen. */
export class WaitingPods {
  #since = new Map<string | undefined, number>();

  /** Takes all the pods that are in the state now, and returns those that have been for `longEnoughMs`. */
  update(pods: readonly Pod[], now: number, longEnoughMs: number): Pod[] {
    const since = ({ metadata }: Pod) => this.#since.get(metadata.uid) ?? now;
    this.#since = new Map(pods.map((pod) => [pod.metadata.uid, since(pod)]));
    return pods.filter((pod) => now - since(pod) >= longEnoughMs);
  }
}

import { keyOf, type Pod } from "../../shared/api/objects.ts";

const FEWEST_PODS = 50;

/**
 * Planning holds the event loop. A pass that outlasts the Lease may write nothing, and the next would do the same, for
 * ever. So after a slow pass the pods take turns, and as passes get quicker more are let in again.
 */
export class PassSize {
  #most = Infinity;
  #planned = new Set<string | undefined>();

  constructor(private readonly budgetMs: number) {}

  /** Whether some pods have not had their turn in this round. */
  get isMidRound(): boolean {
    return this.#planned.size > 0;
  }

  /** The next pods whose turn it is. Those of one workload are next to each other, and so mostly stay together. */
  take(pods: readonly Pod[]): Pod[] {
    const waiting = pods.length > this.#most ? pods.filter(({ metadata }) => !this.#planned.has(metadata.uid)) : pods;
    if (waiting.length <= this.#most) {
      this.#planned = new Set();
      return [...waiting];
    }
    const taken = waiting.toSorted((a, b) => (keyOf(a) < keyOf(b) ? -1 : 1)).slice(0, this.#most);
    for (const { metadata } of taken) this.#planned.add(metadata.uid);
    return taken;
  }

  record(pods: number, elapsedMs: number): void {
    const affordable = Math.floor((pods * this.budgetMs) / Math.max(elapsedMs, 1) / 2);
    if (elapsedMs > this.budgetMs) this.#most = Math.max(affordable, FEWEST_PODS);
    else this.#most = Math.max(this.#most, affordable);
  }
}

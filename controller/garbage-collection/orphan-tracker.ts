/** Remembers since when each orphan has been seen as one, without a break. */
export class OrphanTracker {
  #since = new Map<string, number>();

  constructor(private readonly graceMs: number) {}

  /** Takes all of this pass's orphans, and returns those that have been so for the whole grace period. */
  pastGracePeriod<T extends { name: string }>(orphans: readonly T[], now: number): T[] {
    this.#since = new Map(orphans.map(({ name }) => [name, this.#since.get(name) ?? now]));
    return orphans.filter(({ name }) => now - (this.#since.get(name) ?? now) >= this.graceMs);
  }
}

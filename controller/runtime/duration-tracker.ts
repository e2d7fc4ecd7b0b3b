/** Remembers since when this replica has seen each item in some state, without a break. */
export class DurationTracker<Item> {
  #since = new Map<string | undefined, number>();

  constructor(private readonly keyOf: (item: Item) => string | undefined) {}

  /** Takes all the items that are in the state now, and returns those that have been for `durationMs`. */
  lasting(items: readonly Item[], now: number, durationMs: number): Item[] {
    const since = (item: Item) => this.#since.get(this.keyOf(item)) ?? now;
    this.#since = new Map(items.map((item) => [this.keyOf(item), since(item)]));
    return items.filter((item) => now - since(item) >= durationMs);
  }
}

import type { KubeObject } from "../api/objects.ts";

export type Indexes<T> = Record<string, (object: T) => string | undefined>;

/** Objects by key, and by any other value that an index derives from them. */
export class Store<T extends KubeObject> {
  readonly #objects = new Map<string, T>();
  readonly #indexes: Map<string, { valueFor: Indexes<T>[string]; groups: Map<string, Map<string, T>> }>;

  constructor(indexes: Indexes<T>) {
    this.#indexes = new Map(Object.entries(indexes).map(([name, valueFor]) => [name, { valueFor, groups: new Map() }]));
  }

  get size(): number {
    return this.#objects.size;
  }

  get(key: string): T | undefined {
    return this.#objects.get(key);
  }

  keys(): string[] {
    return [...this.#objects.keys()];
  }

  list(): T[] {
    return [...this.#objects.values()];
  }

  byIndex(index: string, value: string | undefined): T[] {
    const groups = this.#indexes.get(index)?.groups;
    if (!groups) throw new Error(`there is no index "${index}"`);
    return value === undefined ? [] : [...(groups.get(value)?.values() ?? [])];
  }

  /** Stores `object` under `key`, or removes what is there. */
  set(key: string, object: T | undefined): void {
    const before = this.#objects.get(key);
    if (object) this.#objects.set(key, object);
    else this.#objects.delete(key);

    for (const { valueFor, groups } of this.#indexes.values()) {
      const [was, now] = [before && valueFor(before), object && valueFor(object)];
      if (was !== undefined && was !== now) {
        groups.get(was)?.delete(key);
        if (groups.get(was)?.size === 0) groups.delete(was);
      }
      if (object && now !== undefined) groups.set(now, (groups.get(now) ?? new Map()).set(key, object));
    }
  }
}

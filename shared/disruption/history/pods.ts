import { keyOf, type Pod } from "../../api/objects.ts";
import { hasEnded } from "../../api/pods.ts";

/** The pods on each node, and those that have only just left it. */
export class PodsByNode {
  readonly #running = new Map<string, Map<string, Pod>>();
  /** Oldest first. */
  readonly #departed: { pod: Pod; at: number }[] = [];

  constructor(private readonly rememberMs: number) {}

  /** Returns the node that the pod has come to with this change, if any. */
  update(pod: Pod | undefined, before: Pod | undefined, now: number): string | undefined {
    const nodeOf = (version?: Pod) => (version && !hasEnded(version) ? version.spec?.nodeName : undefined);
    const [from, to] = [nodeOf(before), nodeOf(pod)];
    if (before && from && from !== to) {
      const pods = this.#running.get(from);
      if (pods?.delete(keyOf(before)) && pods.size === 0) this.#running.delete(from);
      this.#departed.push({ pod: before, at: now });
      const firstRecent = this.#departed.findIndex(({ at }) => now - at <= this.rememberMs);
      this.#departed.splice(0, firstRecent);
    }
    if (pod && to) this.#running.set(to, (this.#running.get(to) ?? new Map()).set(keyOf(pod), pod));
    return from === to ? undefined : to;
  }

  /** Those on the node at a resource version. An eviction may be heard of before the deletion that caused it. */
  on(nodeName: string, version: number): Pod[] {
    const departed = this.#departed.map(({ pod }) => pod);
    const evicted = departed.filter(
      ({ metadata, spec }) => spec?.nodeName === nodeName && Number(metadata.resourceVersion) > version,
    );
    return [...(this.#running.get(nodeName)?.values() ?? []), ...evicted];
  }
}

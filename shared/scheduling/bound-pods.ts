// Finds the pods on existing nodes that a topology rule is about, without going through all of them each time.

import type { Pod } from "../api/objects.ts";
import { namespaceOf, volumeClaimKeyOf } from "../api/pods.ts";
import { addToList, getOrCreate, groupBy, memoized } from "../util/collections.ts";
import type { ExistingNode, ExistingNodes } from "./existing-nodes.ts";
import {
  type AffinityTerm,
  antiAffinityOf,
  type NamespaceLabels,
  type PodSelector,
  SelectorIndex,
  selects,
  termId,
} from "./topology-terms.ts";

export interface BoundPod {
  pod: Pod;
  node: ExistingNode;
}

/** One required anti-affinity term, and the bound pods that carry it. */
export interface CarriedTerm extends AffinityTerm {
  carriers: BoundPod[];
}

// These belong to a list of pods, which many states share.
const withAntiAffinity = memoized((pods: readonly Pod[]) =>
  pods.filter(({ spec }) => spec?.affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution),
);
const byLabel = memoized((_: readonly Pod[]) => new Map<string, Map<string | undefined, Pod[]>>());
const byVolumeClaim = memoized((pods: readonly Pod[]) => {
  const mounting = new Map<string | undefined, Pod[]>();
  for (const pod of pods)
    for (const volume of pod.spec?.volumes ?? []) addToList(mounting, volumeClaimKeyOf(pod, volume), pod);
  return mounting;
});

class BoundPods {
  readonly namespaceLabels: NamespaceLabels;
  readonly antiAffinity: SelectorIndex<CarriedTerm>;
  readonly carried = new Map<string, CarriedTerm>();
  readonly #bySelector = new Map<string, BoundPod[]>();

  constructor(private readonly nodes: ExistingNodes) {
    const { state } = nodes;
    this.namespaceLabels = (name) =>
      state.namespaces.get(name)?.metadata.labels ?? { "kubernetes.io/metadata.name": name };
    this.antiAffinity = new SelectorIndex(this.namespaceLabels);
    // A bound pod's terms are final, so they depend only on what it has written and on its namespace.
    const carriedBy = memoized((_: object) => new Map<string, CarriedTerm[]>());
    for (const bound of this.#boundAmong(nodes.all.flatMap(({ pods }) => withAntiAffinity(pods)))) {
      const { pod } = bound;
      const read = () => antiAffinityOf(pod, "merged").map((term) => this.#register(term));
      const terms = getOrCreate(carriedBy(pod.spec?.affinity?.podAntiAffinity ?? pod), namespaceOf(pod), read);
      for (const { carriers } of terms) carriers.push(bound);
    }
  }

  selectedBy(selector: PodSelector): readonly BoundPod[] {
    return getOrCreate(this.#bySelector, selector.id, () => {
      if (selector.namespaces.length === 0 && !selector.namespaceLabels) return [];
      const { pods } = this.nodes.state;
      const labelled = (key: string) =>
        getOrCreate(byLabel(pods), key, () => groupBy(pods, ({ metadata }) => metadata.labels?.[key]));
      const [fewest = pods] = selector.labels
        .filter(({ operator }) => operator === "In")
        .map(({ key, values }) => [...new Set(values)].flatMap((value) => labelled(key).get(value) ?? []))
        .sort((a, b) => a.length - b.length);
      return this.#boundAmong(fewest.filter((pod) => selects(selector, pod, this.namespaceLabels)));
    });
  }

  /** Those that mount the PersistentVolumeClaim. */
  mounting(key: string): readonly BoundPod[] {
    return this.#boundAmong(byVolumeClaim(this.nodes.state.pods).get(key) ?? []);
  }

  /** A pod that is making room for itself by preemption counts as bound. */
  #boundAmong(pods: readonly Pod[]): BoundPod[] {
    const found: BoundPod[] = [];
    for (const pod of pods) {
      const name = pod.spec?.nodeName || pod.status?.nominatedNodeName || "";
      const node = this.nodes.byName.get(name);
      if (node?.node && node.name === name) found.push({ pod, node });
    }
    return found;
  }

  #register(term: AffinityTerm): CarriedTerm {
    return getOrCreate(this.carried, termId(term), () => {
      const carried = { ...term, carriers: [] };
      this.antiAffinity.add(term.selector, carried);
      return carried;
    });
  }
}

export type { BoundPods };

export const boundPodsOf = memoized((nodes: ExistingNodes) => new BoundPods(nodes));

// What a pod says about other pods: topology spread, and pod affinity and anti-affinity.

import { Label } from "../api/names.ts";
import type { Pod, PodSpec } from "../api/objects.ts";
import { namespaceOf } from "../api/pods.ts";
import type { Expression } from "../api/requirements.ts";
import { isMetBy } from "../api/requirements.ts";
import { addToList, memoized } from "../util/collections.ts";
import { ownValue } from "../util/json.ts";
import { hostPortsOf } from "./host-ports.ts";
import type { Term } from "./node-affinity.ts";
import type { SchedulingOptions } from "./types.ts";

type Labels = Readonly<Record<string, string>> | undefined;
type PodAffinity = NonNullable<NonNullable<PodSpec["affinity"]>["podAffinity"]>;
type WrittenTerm = NonNullable<PodAffinity["requiredDuringSchedulingIgnoredDuringExecution"]>[number];
type LabelSelector = WrittenTerm["labelSelector"];

export interface PodSelector {
  /** Equal for selectors that are written alike. */
  id: string;
  labels: Term;
  namespaces: readonly string[];
  namespaceLabels?: Term;
}

export interface AffinityTerm {
  topologyKey: string;
  selector: PodSelector;
}

export interface SpreadConstraint extends AffinityTerm {
  maxSkew: number;
  minDomains: number;
  honorsNodeAffinity: boolean;
  honorsTaints: boolean;
}

export interface TopologyTerms {
  spread: SpreadConstraint[];
  affinity: AffinityTerm[];
  antiAffinity: AffinityTerm[];
}

/** What kube-scheduler only scores by. */
export interface PreferredTopologyTerms {
  spread: SpreadConstraint[];
  /** An anti-affinity has a negative weight. */
  affinity: (AffinityTerm & { weight: number })[];
}

/** As much of a pod as a selector reads. */
export interface Selectable {
  metadata: { namespace?: string; labels?: Labels };
}

const NO_POD: PodSelector = { id: "", labels: [], namespaces: [] };

const expressionsOf = ({ matchLabels = {}, matchExpressions = [] }: NonNullable<LabelSelector>): Expression[] => [
  ...Object.entries(matchLabels).map(([key, value]) => ({ key, operator: "In", values: [value] })),
  ...matchExpressions,
];

function selectorOf(pod: Selectable, term: Omit<WrittenTerm, "topologyKey">): PodSelector {
  if (!term.labelSelector) return NO_POD;
  // The API server merges these into the selector of a pod, but not of a template. Twice does no harm.
  const own = (keys: string[] = [], operator: string) =>
    keys.flatMap((key) => {
      const value = ownValue(pod.metadata.labels, key);
      return value === undefined ? [] : [{ key, operator, values: [value] }];
    });
  const labels = [
    ...expressionsOf(term.labelSelector),
    ...own(term.matchLabelKeys, "In"),
    ...own(term.mismatchLabelKeys, "NotIn"),
  ];
  const namespaceLabels = term.namespaceSelector && expressionsOf(term.namespaceSelector);
  const namespaces = term.namespaces?.length ? term.namespaces : namespaceLabels ? [] : [namespaceOf(pod)];
  return { id: JSON.stringify([labels, namespaces, namespaceLabels]), labels, namespaces, namespaceLabels };
}

const requiredOf = (pod: Selectable, rules: PodAffinity | undefined): AffinityTerm[] =>
  (rules?.requiredDuringSchedulingIgnoredDuringExecution ?? []).map((term) => ({
    topologyKey: term.topologyKey,
    selector: selectorOf(pod, term),
  }));

/** With `merged`, the pod's own labels are not read: the API server has put those that matter into its selectors. */
export const antiAffinityOf = ({ metadata, spec }: Pod, labelKeys?: "merged"): AffinityTerm[] =>
  requiredOf({ metadata: labelKeys ? { namespace: metadata.namespace } : metadata }, spec?.affinity?.podAntiAffinity);

export const hardSpreadOf = (pod: Pod) =>
  (pod.spec?.topologySpreadConstraints ?? []).filter(({ whenUnsatisfiable }) => whenUnsatisfiable !== "ScheduleAnyway");

function spreadOf(pod: Pod, constraint: NonNullable<PodSpec["topologySpreadConstraints"]>[number]): SpreadConstraint {
  const selector = selectorOf(pod, constraint);
  return {
    topologyKey: constraint.topologyKey,
    // Unlike an affinity term, a spread constraint with an empty selector counts no pod.
    selector: selector.labels.length > 0 ? selector : NO_POD,
    maxSkew: constraint.maxSkew,
    minDomains: constraint.minDomains ?? 1,
    honorsNodeAffinity: constraint.nodeAffinityPolicy !== "Ignore",
    honorsTaints: constraint.nodeTaintsPolicy === "Honor",
  };
}

export const topologyTermsOf = memoized(
  (pod: Pod): TopologyTerms => ({
    spread: hardSpreadOf(pod).map((constraint) => spreadOf(pod, constraint)),
    affinity: requiredOf(pod, pod.spec?.affinity?.podAffinity),
    antiAffinity: antiAffinityOf(pod),
  }),
);

export const preferredTopologyTermsOf = memoized((pod: Pod): PreferredTopologyTerms => {
  const { topologySpreadConstraints = [], affinity } = pod.spec ?? {};
  const weighted = (rules: PodAffinity | undefined, sign: number) =>
    (rules?.preferredDuringSchedulingIgnoredDuringExecution ?? []).map(({ weight, podAffinityTerm: term }) => ({
      topologyKey: term.topologyKey,
      selector: selectorOf(pod, term),
      weight: sign * weight,
    }));
  return {
    spread: topologySpreadConstraints
      .filter((it) => it.whenUnsatisfiable === "ScheduleAnyway")
      .map((it) => spreadOf(pod, it)),
    affinity: [...weighted(affinity?.podAffinity, 1), ...weighted(affinity?.podAntiAffinity, -1)],
  };
});

export const termId = ({ topologyKey, selector }: AffinityTerm): string => `${topologyKey} ${selector.id}`;

/** The spreads and anti-affinities that select the pod itself. With these, replicas ask to be apart. */
export function apartTermsOf(pod: Pod, labelsOf: NamespaceLabels, options: SchedulingOptions = {}): AffinityTerm[] {
  if (!pod.spec?.topologySpreadConstraints && !pod.spec?.affinity?.podAntiAffinity) return [];
  const required = topologyTermsOf(pod);
  const { spread = [], affinity = [] } = options.preferencePolicy === "Ignore" ? {} : preferredTopologyTermsOf(pod);
  const all = [...required.spread, ...required.antiAffinity, ...spread, ...affinity.filter(({ weight }) => weight < 0)];
  const own = all.filter(({ selector }) => selects(selector, pod, labelsOf));
  return [
    ...new Map(
      own.map(({ topologyKey, selector }) => [termId({ topologyKey, selector }), { topologyKey, selector }]),
    ).values(),
  ];
}

export type NamespaceLabels = (namespace: string) => Labels;

const hasLabels = (labels: Labels, term: Term) => term.every((each) => isMetBy(each, ownValue(labels, each.key)));

export function selects(selector: PodSelector, pod: Selectable, labelsOf: NamespaceLabels): boolean {
  const { namespaces, namespaceLabels, labels } = selector;
  const namespace = namespaceOf(pod);
  const isInScope =
    namespaces.includes(namespace) || (namespaceLabels && hasLabels(labelsOf(namespace), namespaceLabels));
  return Boolean(isInScope) && hasLabels(pod.metadata.labels, labels);
}

/** Files each selector under one label that it requires, so that a pod is not tried against them all. */
export class SelectorIndex<Item> {
  readonly #byLabel = new Map<string, { selector: PodSelector; item: Item }[]>();

  constructor(private readonly namespaceLabels: NamespaceLabels) {}

  add(selector: PodSelector, item: Item): void {
    const load = (labels: string[]) => labels.reduce((sum, label) => sum + (this.#byLabel.get(label)?.length ?? 0), 0);
    // The least used so far: charts give many workloads one label in common.
    const [labels = [""]] = selector.labels
      .filter(({ operator }) => operator === "In")
      .map(({ key, values }) => [...new Set(values)].map((value) => `${key}=${value}`))
      .sort((a, b) => load(a) - load(b));
    for (const label of labels) addToList(this.#byLabel, label, { selector, item });
  }

  /** The items whose selectors select the pod. */
  find(pod: Selectable): Item[] {
    if (this.#byLabel.size === 0) return [];
    return ["", ...Object.entries(pod.metadata.labels ?? {}).map(([key, value]) => `${key}=${value}`)]
      .flatMap((label) => this.#byLabel.get(label) ?? [])
      .filter(({ selector }) => selects(selector, pod, this.namespaceLabels))
      .map(({ item }) => item);
  }
}

/** The labels of a node that the pod's required topology rules and its volumes depend on. */
export const tiedKeys = memoized((pod: Pod): string[] => {
  const { spread, affinity, antiAffinity } = topologyTermsOf(pod);
  const wide = antiAffinity.filter(({ topologyKey }) => topologyKey !== Label.hostname);
  const keys = [...spread, ...affinity, ...wide].map(({ topologyKey }) => topologyKey);
  return [...new Set(pod.spec?.volumes?.length ? [...keys, Label.zone] : keys)];
});

/** Host ports and anti-affinity by hostname nearly always keep a pod from its own replicas, and are taken to do just that. */
export const isOnePerNode = memoized(
  (pod: Pod) =>
    hostPortsOf(pod.spec).length > 0 || antiAffinityOf(pod).some(({ topologyKey }) => topologyKey === Label.hostname),
);

// What one request may buy, sorted into kinds of node that its pods cannot tell apart except by their room.

import { LRUCache } from "lru-cache";
import { findCondition } from "../api/conditions.ts";
import { Label } from "../api/names.ts";
import type { NodePool } from "../api/nodepool.ts";
import { isDeleting } from "../api/objects.ts";
import { NO_ZONE } from "../api/requirements.ts";
import { getOrCreate, groupBy, memoized } from "../util/collections.ts";
import { labelChoices } from "./label-choices.ts";
import { type Expression, isMetBy, NODE_NAME } from "./node-affinity.ts";
import { holdsDaemons, type NodeOption, type NodeTemplate, nodeTemplate } from "./node-options.ts";
import type { NodeFilter, PodGroup } from "./pod-groups.ts";
import type { Topology } from "./topology.ts";
import type { PoolRefusal, SchedulingRequest } from "./types.ts";

export interface NodeKind {
  readonly index: number;
  readonly pool: NodePool;
  readonly template: NodeTemplate;
  /** Those that can be launched now, in launch's order of preference. */
  readonly options: readonly NodeOption[];
  /** Any filter says of this one what it would say of all. */
  readonly sample: NodeOption;
  /** Equal for kinds of one template that no topology rule can tell apart. */
  readonly location: string;
}

/** Why nothing at all can be bought for a pool. */
export function whyUnusable(
  { state, offerings }: SchedulingRequest,
  pool: NodePool,
): Omit<PoolRefusal, "pool"> | undefined {
  const ready = findCondition(pool, "Ready");
  if (isDeleting(pool)) return { reason: "NodePoolNotReady", message: "is being deleted" };
  // A pool that comes from a file was never stored, so nothing has judged it.
  if (ready ? ready.status !== "True" : pool.metadata.uid !== undefined) {
    return { reason: "NodePoolNotReady", message: `is not ready${ready?.message ? ` (${ready.message})` : ""}` };
  }
  if (offerings.has(state.classNameOf(pool) ?? "")) return undefined;
  const { name } = pool.spec.template.spec.nodeClassRef;
  return { reason: "NoOfferings", message: `was not tried, as the sizes of its class ${name} are unknown` };
}

const partitions = memoized((_: NodeTemplate) => new LRUCache<string, NodeOption[][]>({ max: 64 }));

/** Splits a template's options wherever an expression, a topology key, a DaemonSet or the order of buying does. */
function partition(template: NodeTemplate, expressions: readonly Expression[], topologyKeys: readonly string[]) {
  return getOrCreate(partitions(template), JSON.stringify([expressions, topologyKeys]), () => {
    const readers = [...groupBy(expressions, ({ key }) => key)].map(([key, own]) => {
      const verdicts = new Map<string | undefined, string>();
      return (option: NodeOption) => {
        const value = option.label(key);
        return getOrCreate(verdicts, value, () => own.map((each) => Number(isMetBy(each, value))).join(""));
      };
    });
    const daemonSets = [...new Set(template.options.map(({ daemons }) => daemons))];
    const signatureOf = (option: NodeOption) => {
      const { capacityType, zone, price } = option.offering;
      const own = [capacityType, zone === NO_ZONE, price === undefined, daemonSets.indexOf(option.daemons)];
      return `${own} ${readers.map((read) => read(option))} ${topologyKeys.map((key) => option.label(key))}`;
    };
    const available = template.options.filter((option) => option.offering.available && holdsDaemons(option));
    return [...groupBy(available, signatureOf).values()];
  });
}

function expressionsOf(filters: readonly NodeFilter[]): Expression[] {
  const all = filters
    .flatMap(({ terms, volumeTerms, preferred }) => [
      ...terms,
      ...volumeTerms.flat(),
      ...preferred.map(({ term }) => term),
    ])
    .flat()
    .filter(({ key }) => key !== Label.hostname && key !== NODE_NAME);
  return [...new Map(all.map((expression) => [JSON.stringify(expression), expression])).values()];
}

function listKinds(request: SchedulingRequest, groups: readonly PodGroup[], topology: Topology) {
  const kinds: NodeKind[] = [];
  const byPool = new Map<NodePool, NodeTemplate[]>();
  const { state, offerings, mayLaunch } = request;
  const filters = [...new Map(groups.map(({ filter }) => [filter.id, filter])).values()];
  const expressions = expressionsOf(filters);
  const domains = [...topology.domains.values()];
  const topologyKeys = [...new Set(domains.map(({ key }) => key))].sort();

  for (const pool of state.pools.values()) {
    if (pool.spec.replicas !== undefined || whyUnusable(request, pool)) continue;
    const instanceTypes = offerings.get(state.classNameOf(pool) ?? "") ?? [];
    const choices = labelChoices(pool, filters, topologyKeys);
    const templates = choices.map((choice) => nodeTemplate(state, pool, instanceTypes, choice));
    byPool.set(pool, templates);
    for (const template of templates) {
      for (const alike of partition(template, expressions, topologyKeys)) {
        const permitted = mayLaunch ? alike.filter((option) => mayLaunch(option, pool)) : alike;
        // The same list as last time finds what was worked out for it then.
        const options = permitted.length < alike.length ? permitted : alike;
        const [sample] = options;
        if (!sample) continue;
        const counted = sample.daemons.filter((daemon) => topology.countsOf(daemon).length > 0).map(({ key }) => key);
        const location = JSON.stringify([domains.map((each) => each.of(sample)), counted]);
        kinds.push({ index: kinds.length, pool, template, options, sample, location });
      }
    }
  }
  return { kinds, byPool };
}

/** Nothing is listed until it is asked for, as many requests buy nothing. */
export class Catalogue {
  #listed: ReturnType<typeof listKinds> | undefined;
  readonly #inputs: Parameters<typeof listKinds>;

  constructor(...inputs: Parameters<typeof listKinds>) {
    this.#inputs = inputs;
  }

  get kinds(): readonly NodeKind[] {
    return this.#list().kinds;
  }

  templatesOf(pool: NodePool): readonly NodeTemplate[] {
    return this.#list().byPool.get(pool) ?? [];
  }

  #list() {
    this.#listed ??= listKinds(...this.#inputs);
    return this.#listed;
  }
}

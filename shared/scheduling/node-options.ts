// Every node that a pool could launch: one for each size, zone and capacity type, with its labels and its room for pods.

import { LRUCache } from "lru-cache";
import { Label } from "../api/names.ts";
import type { Draft, NodeClaim, NodePool } from "../api/objects.ts";
import type { ClusterState } from "../model/cluster-state.ts";
import { isWellKnown, newClaim } from "../model/new-claim.ts";
import type { Offerings } from "../model/prices.ts";
import { sizesFor } from "../model/prices.ts";
import { byPreference, type Candidate, demandOf, matchingOfferings } from "../provider/instance-types/allocate.ts";
import type { InstanceType } from "../provider/instance-types/instance-type.ts";
import { offeringLabels, requiredLabels } from "../provider/instance-types/labels.ts";
import { nodePrice } from "../provider/instance-types/offerings.ts";
import { getOrCreate, groupBy, memoized } from "../util/collections.ts";
import { jsonOf, ownValue } from "../util/json.ts";
import { correctionsOf } from "./allocatable.ts";
import { daemonsOf, overheadOf, runsOn } from "./daemon-sets.ts";
import type { Host } from "./existing-nodes.ts";
import { futureLabels, labelOrAlias } from "./future-labels.ts";
import { type Amounts, ROUNDING, subtractFrom } from "./requests.ts";
import { UNNAMED } from "./topology.ts";

/** Values for labels that the pool leaves open and no size decides, such as `team` with the operator `Exists`. */
export type LabelChoice = Readonly<Record<string, string>>;

export interface NodeOption extends Host, Candidate {
  /** What its DaemonSets take. */
  readonly overhead: Amounts;
}

/** The nodes of one pool, with one choice of labels. It holds nothing of the pool but what its template says. */
export interface NodeTemplate {
  readonly choice: LabelChoice;
  /** In launch's order of preference, the unavailable ones included. */
  readonly options: readonly NodeOption[];
  readonly bySize: ReadonlyMap<InstanceType, readonly NodeOption[]>;
}

export const holdsDaemons = ({ free }: NodeOption): boolean => Math.min(free.cpu ?? 0, free.memory ?? 0) >= -ROUNDING;

/** About what Azure asks an hour, going by its D, E and NC sizes. */
export const typicalPrice = (vCpus: number, memoryGiB: number, gpus: number): number =>
  0.035 * vCpus + 0.004 * memoryGiB + gpus;

/** The price of the VM and its disk or, without one, a guess that is good enough to compare sizes. */
export const costOf = ({ offering, instanceType: { size } }: Candidate): number =>
  nodePrice(offering) ?? typicalPrice(size.vCpus, size.memoryGiB, size.gpu?.count ?? 0);

export function draftClaim(
  pool: NodePool,
  choice: LabelChoice,
  annotations?: Record<string, string>,
): Draft<NodeClaim> {
  const { metadata, spec } = newClaim(pool, annotations);
  const chosen = Object.entries(choice);
  const custom = Object.fromEntries(chosen.filter(([key]) => !isWellKnown(key)));
  const requirements = chosen.map(([key, value]) => ({ key, operator: "In" as const, values: [value] }));
  return {
    metadata: { ...metadata, labels: { ...metadata.labels, ...custom } },
    spec: { ...spec, requirements: [...spec.requirements, ...requirements] },
  };
}

const templates = memoized((_: readonly InstanceType[]) => new LRUCache<string, NodeTemplate>({ max: 128 }));

/** A region has thousands of offerings, so a template is kept for as long as nothing that it depends on changes. */
export function nodeTemplate(
  state: ClusterState,
  pool: NodePool,
  instanceTypes: readonly InstanceType[],
  choice: LabelChoice,
): NodeTemplate {
  const className = pool.spec.template.spec.nodeClassRef.name;
  const [daemons, future] = [daemonsOf(state), futureLabels(state, className)];
  const { id, allocatableOf } = correctionsOf(state, className, instanceTypes);
  const key = [pool.metadata.name, id, ...[pool.spec.template, choice, daemons, future].map(jsonOf)].join();

  return getOrCreate(templates(instanceTypes), key, () => {
    const claim = draftClaim(pool, choice);
    const demand = demandOf(claim);
    const taints = claim.spec.taints ?? [];
    const common = { ...future.labels, ...requiredLabels(demand.requirements), [Label.hostname]: UNNAMED };
    // Shared between options, so that equal sets of DaemonSets are the same object.
    const daemonSets = new Map<string, Pick<NodeOption, "daemons" | "ports" | "overhead">>();
    const places = new Map<string, Record<string, string>>();

    const optionsOf = (instanceType: InstanceType): NodeOption[] => {
      const rooms = new Map<Amounts, Amounts>();
      return matchingOfferings(instanceType, demand).map((offering) => {
        const place = getOrCreate(places, offering.zone + offering.capacityType, () =>
          offeringLabels(offering, demand.ultraSsd),
        );
        const read = (key: string) =>
          ownValue(place, key) ?? ownValue(instanceType.labels, key) ?? ownValue(common, key);
        const view = { name: UNNAMED, taints, label: (key: string) => labelOrAlias(key, read) };
        const running = daemons.filter((daemon) => runsOn(daemon, view, future.unknownKeys));
        const {
          overhead,
          ports,
          daemons: own,
        } = getOrCreate(daemonSets, running.map(({ key }) => key).join(), () => ({
          daemons: running,
          ports: running.flatMap(({ ports }) => ports),
          overhead: overheadOf(running),
        }));
        const free = getOrCreate(rooms, overhead, () => subtractFrom({ ...allocatableOf(instanceType) }, overhead));
        return {
          name: UNNAMED,
          taints,
          label: view.label,
          daemons: own,
          ports,
          overhead,
          free,
          instanceType,
          offering,
        };
      });
    };
    const options = instanceTypes.flatMap(optionsOf).sort(byPreference);
    return { choice, options, bySize: groupBy(options, ({ instanceType }) => instanceType) };
  });
}

/** What the pool could launch now, for pods that ask for no label that it leaves open. */
export function optionsOf(state: ClusterState, offerings: Offerings, pool: NodePool): NodeOption[] {
  const instanceTypes = sizesFor(offerings, state.classNameOf(pool), pool.metadata.name);
  return instanceTypes
    ? nodeTemplate(state, pool, instanceTypes, {}).options.filter(({ offering }) => offering.available)
    : [];
}

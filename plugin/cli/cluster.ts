import pMap from "p-map";
import { Label } from "../../shared/api/names.ts";
import type { NodeClaim } from "../../shared/api/nodeclaim.ts";
import type { KubeObject, Pod } from "../../shared/api/objects.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { ignoring, isForbidden, KubeError } from "../../shared/kube/errors.ts";
import type { ResourceClient } from "../../shared/kube/resource.ts";
import { indexPdbs, type PdbIndex } from "../../shared/state/pdbs.ts";
import { UserError } from "../../shared/util/errors.ts";
import { requireKnown } from "../../shared/util/suggest.ts";
import { type Fleet, fleetOf } from "./fleet.ts";

/** Up to here, asking node by node fetches less than listing every pod. */
const MOST_NODES_ASKED_FOR = 100;
const RUNNING = "status.phase!=Succeeded,status.phase!=Failed";

/** The pods on some nodes, and the PDBs. Each is undefined when we may not list it. */
export interface Workloads {
  podsByNode: Map<string, Pod[]> | undefined;
  pdbs: PdbIndex | undefined;
}

export interface FleetOptions {
  /** Only these pools, and their claims and Nodes. */
  poolNames?: readonly string[];
  /** Takes claims and Nodes from the API server's cache, which may be a moment behind. For a command that only reports. */
  cached?: boolean;
}

export async function readFleet(kube: KubeClient, { poolNames = [], cached }: FleetOptions = {}): Promise<Fleet> {
  const readingPools = readPools(kube, poolNames);
  // A name goes into a selector only once it is known to be a pool's.
  if (poolNames.length > 0) await readingPools;
  const labelSelector = poolSelector(poolNames);
  // A cluster has at most 5,000 nodes, and one reply is quicker than pages that must be fetched in turn.
  const members = <T extends KubeObject>(resource: ResourceClient<T>) =>
    cached ? resource.listCached({ labelSelector }) : resource.list({ labelSelector, pageSize: 0 });
  const [pools, classes, claims, nodes] = await Promise.all([
    readingPools,
    kube.classes.list(),
    members(kube.claims),
    members(kube.nodes).catch(ignoring(isForbidden)),
  ]);
  return fleetOf({ classes, pools, claims, nodes });
}

/** The named pools, or all of them. */
export async function readPools(kube: KubeClient, names: readonly string[]) {
  const pools = await kube.pools.list();
  const known = pools.map(({ metadata }) => metadata.name);
  requireKnown("NodePool", names, known);
  return pools.filter(({ metadata }) => names.length === 0 || names.includes(metadata.name));
}

/** The objects that match a `-l` flag. */
export const listLabelled = <T extends KubeObject>(
  resource: ResourceClient<T>,
  labelSelector: string,
  metadataOnly = false,
) =>
  resource.list({ labelSelector, metadataOnly, pageSize: 0 }).catch((error) => {
    if (!(error instanceof KubeError && error.code === 400)) throw error;
    throw new UserError(`-l "${labelSelector}" is not a label selector such as team=web: ${error.message}`);
  });

export const poolSelector = (names: readonly string[]): string | undefined =>
  names.length > 0 ? `${Label.nodePool} in (${names.join(",")})` : undefined;

export async function readWorkloads(kube: KubeClient, claims: readonly NodeClaim[]): Promise<Workloads> {
  const nodeNames = claims.flatMap(({ status }) => status?.nodeName ?? []);
  if (nodeNames.length === 0) return { podsByNode: new Map(), pdbs: indexPdbs([]) };
  const [podsByNode, pdbs] = await Promise.all([
    readPods(kube, nodeNames).catch(ignoring(isForbidden)),
    kube.pdbs.list().then(indexPdbs, ignoring(isForbidden)),
  ]);
  return { podsByNode, pdbs };
}

async function readPods(kube: KubeClient, nodeNames: string[]): Promise<Map<string, Pod[]>> {
  const podsByNode = new Map(nodeNames.map((name) => [name, [] as Pod[]]));
  const collect = async (fieldSelector: string) => {
    for await (const { items } of kube.pods.pages({ fieldSelector, pageSize: 2000 })) {
      for (const pod of items) podsByNode.get(pod.spec?.nodeName ?? "")?.push(lean(pod));
    }
  };
  if (nodeNames.length > MOST_NODES_ASKED_FOR) await collect(RUNNING);
  else await pMap(nodeNames, (name) => collect(`spec.nodeName=${name},${RUNNING}`), { concurrency: 10 });
  return podsByNode;
}

/** A large cluster's pods would not fit in memory whole. */
const lean = ({ metadata, spec, status }: Pod): Pod => ({
  metadata: { ...metadata, managedFields: undefined },
  spec: { containers: [], tolerations: spec?.tolerations },
  status: { phase: status?.phase, startTime: status?.startTime, conditions: status?.conditions },
});

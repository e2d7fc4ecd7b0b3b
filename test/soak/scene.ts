// What the cluster and Azure hold before the first fault.
import { Label } from "../../shared/api/names.ts";
import { mergeTags, withOwnerTag } from "../../shared/provider/tags.ts";
import { DAY, MINUTE } from "../../shared/util/clock.ts";
import { nodeClass, nodePool, requirement } from "../support/objects.ts";

/** In a pool without `replicas` each pod asks for a core, and the pool's one size has room for this many. */
const PODS_PER_NODE = 3;

/** The Deployment with which the admin adds pods to the elastic pool and takes them away again. */
export const BURST = "burst";

/** Each has a class of its own name. Only a pool that is `unruly` is scaled, or loses single nodes by accident. */
export function poolsFor({ scale, isShort }) {
  const atScaleOne = {
    /** Gets only edits that replace nothing. */
    steady: { replicas: 2, budget: 1 },
    /** Drifts, and must stay drifted. */
    frozen: { replicas: 2, budget: 0 },
    rolling: { replicas: 5, budget: 2, pods: 10, minAvailable: 8 },
    spot: { replicas: 4, fewestNodes: 2, mostNodes: 9, budget: 3, pods: 6, minAvailable: 3 },
    elastic: { budget: 2, pods: 4, minAvailable: 3, burstPods: 11, mostNodes: (4 + 11) / PODS_PER_NODE },
  };
  const scaled = (counts) => Object.fromEntries(Object.entries(counts).map(([what, count]) => [what, count * scale]));
  const pools = Object.fromEntries(Object.entries(atScaleOne).map(([name, counts]) => [name, scaled(counts)]));
  pools.spot.unruly = true;
  if (isShort) return pools;
  /** Its nodes expire, and each of its pods has a disk in one zone. */
  const stateful = { budget: 1, pods: 6, minAvailable: 4, mostNodes: 6, lifetimeMs: 6 * MINUTE, hasDisks: true };
  return { ...pools, stateful };
}

/** A label of the pool's template. Like a class's disk size it only ever grows, so that no drift is ever called off. */
export const REVISION_LABEL = "example.com/revision";
export const FIRST_SPEC = { diskGB: 100, revision: 1, tag: "0" };

export const tagsOf = (clusterName: string) => mergeTags({ clusterName, additional: {} });

export async function seedCluster({ kube }, pools): Promise<void> {
  for (const [name, pool] of Object.entries(pools)) {
    const { replicas, budget, pods, minAvailable, burstPods, lifetimeMs } = pool;
    await kube.classes.create(nodeClass(name, { osDiskSizeGB: FIRST_SPEC.diskGB, tags: { edit: FIRST_SPEC.tag } }));
    const requirements = [
      requirement(Label.capacityType, name === "spot" ? "spot" : "on-demand"),
      ...(replicas ? [] : [requirement(Label.instanceType, "Standard_D4s_v5")]),
    ];
    const template = {
      metadata: { labels: { [REVISION_LABEL]: String(FIRST_SPEC.revision) } },
      spec: { requirements, expireAfter: lifetimeMs && `${lifetimeMs / MINUTE}m` },
    };
    const disruption = { consolidateAfter: "0s", budgets: [{ nodes: String(budget) }] };
    await kube.pools.create(nodePool(name, name, { replicas, disruption, template }));
    if (!pods) continue;

    const app = workload(name, pods, name, pool);
    await (pool.hasDisks ? addStatefulSet(kube, app) : kube.deployments.in("default").create(app));
    await kube.pdbs.in("default").create({ metadata: { name }, spec: { minAvailable, selector: app.spec.selector } });
    if (burstPods) await kube.deployments.in("default").create(workload(BURST, burstPods, name, pool));
  }
}

function workload(name: string, replicas: number, poolName: string, pool) {
  const labels = { app: name };
  const resources = pool.replicas ? {} : { requests: { cpu: "1" } };
  const spec = { nodeSelector: { [Label.nodePool]: poolName }, containers: [{ name: "app", image: "app", resources }] };
  const template = { metadata: { labels }, spec };
  return { metadata: { name }, spec: { replicas, selector: { matchLabels: labels }, template } };
}

function addStatefulSet(kube, { metadata, spec }) {
  const disk = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
  const [app] = spec.template.spec.containers;
  const spread = { maxSkew: 1, topologyKey: Label.zone, whenUnsatisfiable: "ScheduleAnyway" };
  const podSpec = {
    ...spec.template.spec,
    // A disk that no container mounts is not attached.
    containers: [{ ...app, volumeMounts: [{ name: "data", mountPath: "/data" }] }],
    topologySpreadConstraints: [{ ...spread, labelSelector: spec.selector }],
  };
  const statefulSets = kube.resource({ apiVersion: "apps/v1", kind: "StatefulSet", plural: "statefulsets" });
  return statefulSets.in("default").create({
    metadata,
    spec: {
      ...spec,
      podManagementPolicy: "Parallel",
      template: { ...spec.template, spec: podSpec },
      volumeClaimTemplates: [{ metadata: { name: "data" }, spec: disk }],
    },
  });
}

/** VMs and NICs that look as much like orphans of ours as they can without being ours. Returns them as planted. */
export async function plantStrangers({ azure }, clusterName: string) {
  const owners = { untagged: {}, upstream: tagsOf(clusterName), neighbour: withOwnerTag(tagsOf("neighbour")) };
  for (const [owner, tags] of Object.entries(owners)) {
    for (const kind of ["vm", "nic"]) await azure.plant({ kind, name: `aks-${owner}-${kind}`, tags, ageMs: DAY });
  }
  return [...(await azure.vms()), ...(await azure.nics())];
}

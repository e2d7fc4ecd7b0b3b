// What the cluster and Azure hold before the first fault.
import { Label } from "../../shared/api/names.ts";
import { mergeTags, withOwnerTag } from "../../shared/provider/tags.ts";
import { DAY } from "../../shared/util/clock.ts";
import { nodeClass, nodePool, requirement } from "../support/objects.ts";

/** Each has a class of its own name. Only a pool that is `unruly` changes size or loses nodes by accident. */
export const POOLS = {
  /** Gets only edits that replace nothing. */
  steady: { replicas: 2, budget: 1 },
  /** Drifts, and must stay drifted. */
  frozen: { replicas: 2, budget: 0 },
  rolling: { replicas: 5, budget: 2, pods: 10, minAvailable: 8 },
  spot: { replicas: 4, budget: 3, pods: 6, minAvailable: 3, unruly: true },
  /** Follows its pods, of which `BURST` adds some and takes them away again. */
  elastic: { budget: 2, pods: 4, minAvailable: 3 },
};

export const BURST = { app: "burst", mostPods: 11 };
/** The elastic pool's pods ask for a core each, and its one size has room for three. */
export const MOST_ELASTIC_NODES = Math.ceil((POOLS.elastic.pods + BURST.mostPods) / 3);

/** A label of the pool's template. Like a class's disk size it only ever grows, so that no drift is ever called off. */
export const REVISION_LABEL = "example.com/revision";
export const FIRST_SPEC = { diskGB: 100, revision: 1, tag: "0" };

export const tagsOf = (clusterName: string) => mergeTags({ clusterName, additional: {} });

export async function seedCluster(sandbox): Promise<void> {
  const { kube } = sandbox;
  for (const [name, { replicas, budget, pods, minAvailable }] of Object.entries(POOLS)) {
    await kube.classes.create(nodeClass(name, { osDiskSizeGB: FIRST_SPEC.diskGB, tags: { edit: FIRST_SPEC.tag } }));
    const requirements = [
      requirement(Label.capacityType, name === "spot" ? "spot" : "on-demand"),
      ...(replicas ? [] : [requirement(Label.instanceType, "Standard_D4s_v5")]),
    ];
    const template = {
      metadata: { labels: { [REVISION_LABEL]: String(FIRST_SPEC.revision) } },
      spec: { requirements },
    };
    const disruption = { consolidateAfter: "0s", budgets: [{ nodes: String(budget) }] };
    await kube.pools.create(nodePool(name, name, { replicas, disruption, template }));
    if (!pods) continue;
    const selector = await addDeployment(kube, name, name, pods);
    await kube.pdbs.in("default").create({ metadata: { name }, spec: { minAvailable, selector } });
  }
  await addDeployment(kube, BURST.app, "elastic", BURST.mostPods);
}

async function addDeployment(kube, name: string, pool: string, replicas: number) {
  const labels = { app: name };
  const selector = { matchLabels: labels };
  const resources = pool === "elastic" ? { requests: { cpu: "1" } } : {};
  const spec = { nodeSelector: { [Label.nodePool]: pool }, containers: [{ name: "app", image: "app", resources }] };
  const template = { metadata: { labels }, spec };
  await kube.deployments.in("default").create({ metadata: { name }, spec: { replicas, selector, template } });
  return selector;
}

/** VMs and NICs that look as much like orphans of ours as they can without being ours. Returns them as planted. */
export async function plantStrangers({ azure }, clusterName: string) {
  const owners = { untagged: {}, upstream: tagsOf(clusterName), neighbour: withOwnerTag(tagsOf("neighbour")) };
  for (const [owner, tags] of Object.entries(owners)) {
    for (const kind of ["vm", "nic"]) await azure.plant({ kind, name: `aks-${owner}-${kind}`, tags, ageMs: DAY });
  }
  return [...(await azure.vms()), ...(await azure.nics())];
}

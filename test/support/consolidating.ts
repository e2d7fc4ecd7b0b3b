import { isTrue } from "../../shared/api/conditions.ts";
import { Annotation, Label } from "../../shared/api/names.ts";
import { isDeleting } from "../../shared/api/objects.ts";
import { newClaim } from "../../shared/model/new-claim.ts";
import { fleetOf, namesOf, until } from "./fleet.ts";
import { nodePool, requirement } from "./objects.ts";

/** Settings under which consolidation takes seconds. */
export const HURRIED = {
  CONSOLIDATION_INTERVAL: "500ms",
  CONSOLIDATION_VALIDATION_PERIOD: "1s",
  CONSOLIDATION_MIN_NODE_AGE: "1s",
};

const sized = (sizes) => requirement(Label.instanceType, ...sizes.map((size) => `Standard_${size}`));

/** A pool whose pods run nowhere else, so that tests can share a sandbox. It consolidates only once it is told to. */
export async function startPool(
  sandbox,
  name,
  sizes,
  { capacityTypes = ["on-demand"], budgets = [{ nodes: "100%" }] } = {},
) {
  const { kube } = sandbox;
  const fleet = fleetOf(sandbox);
  const requirements = [sized(sizes), requirement(Label.capacityType, ...capacityTypes)];
  const spec = { disruption: { consolidateAfter: "Never", budgets }, template: { spec: { requirements } } };
  const created = await kube.pools.create(nodePool(name, "default", spec));
  const selector = { [Label.nodePool]: name };
  const template = (app, cpu, more = {}, annotations = {}) => ({
    metadata: { labels: { app: `${name}-${app}`, pool: name }, annotations },
    spec: {
      nodeSelector: selector,
      containers: [{ name: "app", image: "app", resources: { requests: { cpu } } }],
      ...more,
    },
  });
  const workload = (kind, app, spec) => ({
    apiVersion: "apps/v1",
    kind,
    metadata: { name: `${name}-${app}` },
    spec: { selector: { matchLabels: { app: `${name}-${app}` } }, ...spec },
  });

  const pool = {
    claims: () => fleet.claimsOf(name),
    pods: () => kube.pods.in("default").list({ labelSelector: `pool=${name}` }),
    running: async () => (await pool.pods()).filter((pod) => isTrue(pod, "Ready") && !isDeleting(pod)).length,

    /** Each claim as its size, with what is unusual about it. */
    async layout() {
      const describe = (claim) => {
        const { [Label.instanceType]: size = "unlaunched", [Label.capacityType]: type } = claim.metadata.labels;
        const isLeaving = isDeleting(claim) || isTrue(claim, "DisruptionReason");
        return `${size.replace("Standard_", "")}${type === "spot" ? " spot" : ""}${isLeaving ? " leaving" : ""}`;
      };
      return (await pool.claims()).map(describe).sort();
    },

    /** In one zone after another. Returns the claims' names once their nodes take pods. */
    async addNodes(...sizes) {
      const create = (size, at) => {
        const draft = newClaim(created, { [Annotation.preferredZone]: `westus2-${(at % 3) + 1}` });
        return kube.claims.create({
          ...draft,
          spec: { ...draft.spec, requirements: [...draft.spec.requirements, sized([size])] },
        });
      };
      const names = (await Promise.all(sizes.map(create))).map(({ metadata }) => metadata.name);
      await Promise.all(names.map((each) => fleet.reaches(each, "Initialized")));
      return names;
    },

    async deploy(app, replicas, cpu, more = {}, annotations = {}) {
      const before = await pool.running();
      await kube.deployments
        .in("default")
        .create(workload("Deployment", app, { replicas, template: template(app, cpu, more, annotations) }));
      await until(pool.running, before + replicas);
    },

    addDaemonSet: (app, cpu) =>
      kube.daemonSets.in("default").create(workload("DaemonSet", app, { template: template(app, cpu) })),

    consolidate: (disruption = {}) =>
      kube.pools.patch(name, { spec: { disruption: { consolidateAfter: "0s", ...disruption } } }),

    /** The names of its VMs and NICs that have no claim. */
    async leaks() {
      const [claims, vms, nics] = await Promise.all([pool.claims(), sandbox.azure.vms(), sandbox.azure.nics()]);
      const known = namesOf(claims).map((each) => `aks-${each}`);
      return namesOf([...vms, ...nics]).filter((each) => each.startsWith(`aks-${name}-`) && !known.includes(each));
    },
  };
  return pool;
}

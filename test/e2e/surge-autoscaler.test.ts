// A surge beside Kubernetes' own HorizontalPodAutoscaler.
import { beforeAll, expect, it, onTestFinished } from "vitest";
import { isTrue } from "../../shared/api/conditions.ts";
import { Annotation } from "../../shared/api/names.ts";
import { isDeleting } from "../../shared/api/objects.ts";
import { Informer } from "../../shared/kube/informer.ts";
import { HURRIED, startPool } from "../support/consolidating.ts";
import { fleetOf, until } from "../support/fleet.ts";
import { servePodMetrics } from "../support/pod-metrics.ts";
import { useSandbox } from "../support/sandbox.ts";

const sandbox = useSandbox({ workloads: true, webhook: false, controllerEnv: HURRIED, shared: false });
let metrics;

beforeAll(async () => {
  await fleetOf(sandbox).addClass();
  metrics = await servePodMetrics(sandbox);
});

/** Each value that `read` gives for the pool's objects of one kind, from now on. */
async function valuesOf(client, options, read) {
  const [informer, stop] = [new Informer(client, options), new AbortController()];
  onTestFinished(() => stop.abort());
  await informer.start(stop.signal);
  const values = [read(informer.list())];
  informer.onChange(() => {
    const value = read(informer.list());
    if (value !== values.at(-1)) values.push(value);
  });
  return values;
}

it.each([
  ["steady", "180m", [1]],
  ["rising", "550m", [1, 3]],
])("follows the autoscaler under a %s load, and always has a Ready pod", async (load, cpu, replicas) => {
  const { kube } = sandbox;
  const name = `${load}-web`;
  const deployments = kube.deployments.in("default");
  const autoscalers = kube
    .resource({ apiVersion: "autoscaling/v1", kind: "HorizontalPodAutoscaler", plural: "horizontalpodautoscalers" })
    .in("default");
  const percentSeen = async () => (await autoscalers.get(name)).status.currentCPUUtilizationPercentage;
  const pool = await startPool(sandbox, load, ["D2s_v5", "D8s_v5"]);
  await pool.addNodes("D8s_v5");
  await pool.deploy("web", 1, "400m", {}, { "sandbox.aks-karpenter.io/ready-after": "8s" });
  await deployments.patch(name, { metadata: { annotations: { [Annotation.surge]: "true" } } });
  const [old] = await pool.pods();
  await metrics.report(old, { cpu: "160m" });
  const scaleTargetRef = { apiVersion: "apps/v1", kind: "Deployment", name };
  await autoscalers.create({
    metadata: { name },
    spec: { scaleTargetRef, maxReplicas: 3, targetCPUUtilizationPercentage: 50 },
  });
  await until(percentSeen, 40);

  const wanted = await valuesOf(deployments, { fieldSelector: `metadata.name=${name}` }, ([it]) => it.spec.replicas);
  const ready = await valuesOf(
    kube.pods,
    { labelSelector: `pool=${load}` },
    (pods) => pods.filter((pod) => isTrue(pod, "Ready") && !isDeleting(pod)).length,
  );
  await pool.consolidate();
  await until(async () => (await pool.pods()).length, 2);
  await metrics.report(old, { cpu });
  // The old pod is the only one with metrics, so the autoscaler has judged the Deployment in the midst of its surge.
  await until(percentSeen, Math.floor(Number.parseInt(cpu, 10) / 4));
  await until(pool.layout, ["D2s_v5"]);
  await until(pool.running, replicas.at(-1));

  expect([wanted, Math.min(...ready)]).toEqual([replicas, 1]);
});

import { randomUUID } from "node:crypto";
import pMap from "p-map";
import { isTrue } from "../../../shared/api/conditions.ts";
import { machineName } from "../../../shared/provider/launch/machine.ts";
import { waitUntil } from "../../soak/patience.ts";
import type { Cluster } from "./cluster.ts";
import { etcdOf } from "./etcd.ts";

export const PODS_PER_NODE = 30;
const REPLICAS = 10;

const appOf = (node: number, slot: number) =>
  `app-${String(Math.floor(node / REPLICAS) * PODS_PER_NODE + slot).padStart(6, "0")}`;

/** With what makes a real pod 6 kB. */
function typicalPod(app: string, nodeName: string) {
  const probe = { httpGet: { path: "/healthz", port: 8080 } };
  const container = {
    name: "app",
    image: "images.example/platform/service:v1.0.0",
    env: Array.from({ length: 25 }, (_, at) => ({ name: `SETTING_${at}`, value: `https://service-${at}.example/api` })),
    ports: [{ name: "http", containerPort: 8080 }],
    resources: { requests: { cpu: "20m", memory: "64Mi" }, limits: { memory: "128Mi" } },
    livenessProbe: probe,
    readinessProbe: probe,
  };
  const owner = { apiVersion: "apps/v1", kind: "ReplicaSet", name: app, uid: randomUUID(), controller: true };
  const metadata = { name: `${app}-${nodeName}`, labels: { app, team: "platform" }, ownerReferences: [owner] };
  return { metadata, spec: { nodeName, containers: [container] } };
}

/** Fills every node. Each ten pods are a workload, on ten nodes and under a PDB that allows one eviction. */
export async function addPods(cluster: Cluster): Promise<void> {
  const [pods, pdbs] = [cluster.kube.pods.in("default"), cluster.kube.pdbs.in("default")];
  const [app, nodeName] = [appOf(0, 0), machineName(cluster.claimNames[0])];
  const pod = await pods.create(typicalPod(app, nodeName));
  await waitUntil("the first pod runs", async () => isTrue(await pods.get(pod.metadata.name), "Ready"));
  const spec = { maxUnavailable: 1, selector: { matchLabels: { app } } };
  const pdb = await pdbs.create({ metadata: { name: app }, spec });
  const healthy = { currentHealthy: REPLICAS, desiredHealthy: REPLICAS - 1, expectedPods: REPLICAS };
  await pdbs.patchStatus(app, { status: { ...healthy, disruptionsAllowed: 1, observedGeneration: 1 } });

  const etcd = await etcdOf(cluster);
  async function copierOf(plural: string, { metadata: { name, uid } }) {
    const key = `/registry/${plural}/default/${name}`;
    const entry = [key, await etcd.get(key)];
    return (node: number, slot: number) =>
      entry.map((text) =>
        text
          .replaceAll(app, appOf(node, slot))
          .replaceAll(nodeName, machineName(cluster.claimNames[node]))
          .replaceAll(uid, randomUUID()),
      );
  }
  const [copyPod, copyPdb] = [await copierOf("pods", pod), await copierOf("poddisruptionbudgets", pdb)];
  const slots = [...Array(PODS_PER_NODE).keys()];
  async function fill(node: number): Promise<void> {
    const copiers = node % REPLICAS === 0 ? [copyPod, copyPdb] : [copyPod];
    const free = node === 0 ? slots.slice(1) : slots;
    await etcd.putAll(copiers.flatMap((copy) => free.map((slot) => copy(node, slot))));
  }
  await pMap(cluster.claimNames.keys(), fill, { concurrency: 4 });
}

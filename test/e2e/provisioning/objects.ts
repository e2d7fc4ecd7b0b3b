import { nodePool, requirement } from "../../support/objects.ts";

export const ZONE = "topology.kubernetes.io/zone";
export const HOST = "kubernetes.io/hostname";
export const SIZE = "node.kubernetes.io/instance-type";
export const DISK_ZONE = "topology.disk.csi.azure.com/zone";
export const ON_DEMAND = requirement("karpenter.sh/capacity-type", "on-demand");

export const namespace = (name) => ({ apiVersion: "v1", kind: "Namespace", metadata: { name } });

export const container = (requests, more = {}) => ({ name: "app", image: "app", resources: { requests }, ...more });

/** A pool without replicas that removes no node. Its nodes have the label `tenant`, for the pods of that namespace. */
export const tenantPool = (name, { tenant = name, className = "default", labels = {}, limits, weight, ...spec } = {}) =>
  nodePool(name, className, {
    limits,
    weight,
    disruption: { consolidateAfter: "Never" },
    template: { metadata: { labels: { tenant, ...labels } }, spec: { requirements: [ON_DEMAND], ...spec } },
  });

export const selecting = (app) => ({ labelSelector: { matchLabels: { app } } });

/** A Deployment, StatefulSet or DaemonSet whose pods run only on the tenant's nodes. `more` goes into its own spec. */
export function workload(kind, tenant, app, podSpec, more = {}) {
  const spec = {
    containers: [container({ cpu: "100m" })],
    ...podSpec,
    nodeSelector: { tenant, ...podSpec.nodeSelector },
  };
  return {
    apiVersion: "apps/v1",
    kind,
    metadata: { name: app, namespace: tenant },
    spec: {
      selector: { matchLabels: { app } },
      template: { metadata: { labels: { app } }, spec },
      ...(kind === "StatefulSet" && { podManagementPolicy: "Parallel" }),
      ...more,
    },
  };
}

export const deployment = (tenant, app, replicas, podSpec = {}) =>
  workload("Deployment", tenant, app, podSpec, { replicas });

export const diskSpec = (storageClassName = "default") => ({
  storageClassName,
  accessModes: ["ReadWriteOnce"],
  resources: { requests: { storage: "1Gi" } },
});

export const storageClass = (name, more = {}) => ({
  apiVersion: "storage.k8s.io/v1",
  kind: "StorageClass",
  metadata: { name },
  provisioner: "disk.csi.azure.com",
  volumeBindingMode: "WaitForFirstConsumer",
  ...more,
});

/** A disk that exists already, its claim, and what mounts it in a pod. */
export function existingDisk(tenant, name, zone) {
  const volumeName = `${tenant}-${name}`;
  const nodeSelectorTerms = [{ matchExpressions: [requirement(DISK_ZONE, zone)] }];
  const spec = {
    capacity: { storage: "1Gi" },
    accessModes: ["ReadWriteOnce"],
    csi: { driver: "disk.csi.azure.com", volumeHandle: volumeName },
    nodeAffinity: { required: { nodeSelectorTerms } },
    claimRef: { namespace: tenant, name },
  };
  return {
    objects: [
      { apiVersion: "v1", kind: "PersistentVolume", metadata: { name: volumeName }, spec },
      {
        apiVersion: "v1",
        kind: "PersistentVolumeClaim",
        metadata: { name, namespace: tenant },
        spec: { ...diskSpec(""), volumeName },
      },
    ],
    volumes: [{ name, persistentVolumeClaim: { claimName: name } }],
  };
}

/** Creates the objects in order. kubectl would take a second of CPU to start. */
export async function createAll({ kube }, objects) {
  for (const object of objects) {
    const { apiVersion, kind, metadata } = object;
    const plural = kind.toLowerCase() + (kind.endsWith("s") ? "es" : "s");
    await kube.resource({ apiVersion, kind, plural }).in(metadata.namespace).create(object);
  }
}

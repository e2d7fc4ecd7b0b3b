// A stand-in for metrics-server, so that Kubernetes' own HorizontalPodAutoscaler works. Its API is served as a CRD.
import { until } from "./fleet.ts";

const GROUP = "metrics.k8s.io";

export async function servePodMetrics(sandbox) {
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  await sandbox.apply({
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `pods.${GROUP}`, annotations: { "api-approved.kubernetes.io": "unapproved, for tests" } },
    spec: {
      group: GROUP,
      scope: "Namespaced",
      names: { kind: "PodMetrics", plural: "pods", singular: "podmetrics" },
      versions: [{ name: "v1beta1", served: true, storage: true, schema }],
    },
  });
  await until(async () => (await sandbox.kubectl(["get", "--raw", `/apis/${GROUP}/v1beta1/pods`])).code, 0);

  return {
    /** Until the next report, each container of the pod uses this much. */
    report: ({ metadata: { name, namespace, labels }, spec }, usage) =>
      sandbox.apply({
        apiVersion: `${GROUP}/v1beta1`,
        kind: "PodMetrics",
        metadata: { name, namespace, labels },
        timestamp: new Date().toISOString(),
        window: "0s",
        containers: spec.containers.map((container) => ({ name: container.name, usage })),
      }),
  };
}

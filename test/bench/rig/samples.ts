import { createHash } from "node:crypto";
import { nodeClass, nodePool, requirement } from "../../support/objects.ts";

export const CLASS = "general";
export const POOL = "general";

/** A class with a tuned kubelet, as the API server stores it. */
export const TYPICAL_SPEC = {
  imageFamily: "Ubuntu",
  osDiskSizeGB: 128,
  maxPods: 110,
  tags: { environment: "production", team: "platform" },
  kubelet: {
    containerLogMaxFiles: 5,
    containerLogMaxSize: "50Mi",
    cpuCFSQuota: true,
    cpuCFSQuotaPeriod: "100ms",
    cpuManagerPolicy: "static",
    imageGCHighThresholdPercent: 85,
    imageGCLowThresholdPercent: 80,
    topologyManagerPolicy: "none",
  },
};

export const typicalClass = (name = CLASS, metadata = {}) => nodeClass(name, TYPICAL_SPEC, metadata);

export const setDiskSize = ({ kube }, osDiskSizeGB: number) => kube.classes.patch(CLASS, { spec: { osDiskSizeGB } });

export const REQUIREMENTS = [
  requirement("karpenter.azure.com/sku-family", "D"),
  requirement("karpenter.sh/capacity-type", "on-demand"),
  requirement("kubernetes.io/arch", "amd64"),
  requirement("kubernetes.io/os", "linux"),
];

export const typicalPool = (replicas: number) =>
  nodePool(POOL, CLASS, { replicas, template: { spec: { requirements: REQUIREMENTS } } });

/** The most that a kubelet reports, and what a node that has been busy for a while does. */
const IMAGES_ON_A_NODE = 50;

const IMAGES = Array.from({ length: IMAGES_ON_A_NODE }, (_, at) => {
  const repository = `images.example/platform/service-${at}`;
  const digest = createHash("sha256").update(repository).digest("hex");
  return { names: [`${repository}@sha256:${digest}`, `${repository}:v1.${at}.0`], sizeBytes: 90_000_000 + at };
});

/** What AKS's problem detector reports on. */
const PROBLEMS = [
  "ContainerRuntimeProblem",
  "FilesystemCorruptionProblem",
  "FrequentContainerdRestart",
  "FrequentDockerRestart",
  "FrequentKubeletRestart",
  "FrequentUnregisterNetDevice",
  "KernelDeadlock",
  "KubeletProblem",
  "ReadonlyFilesystem",
  "VMEventScheduled",
];

/** A patch with what a real Node has and a simulated one lacks, which is most of its bytes. */
export function realNodeExtras(node) {
  const { conditions } = node.status;
  const problems = PROBLEMS.map((type) => ({
    ...conditions[0],
    type,
    reason: `No${type}`,
    message: `no ${type} seen`,
  }));
  const annotations = {
    "alpha.kubernetes.io/provided-node-ip": node.status.addresses[0].address,
    "csi.volume.kubernetes.io/nodeid": JSON.stringify({
      "disk.csi.azure.com": node.metadata.name,
      "file.csi.azure.com": node.metadata.name,
    }),
    "node.alpha.kubernetes.io/ttl": "0",
    "volumes.kubernetes.io/controller-managed-attach-detach": "true",
  };
  return { metadata: { annotations }, status: { conditions: [...problems, ...conditions], images: IMAGES } };
}

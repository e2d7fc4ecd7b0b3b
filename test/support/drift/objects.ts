// Objects as a Karpenter leaves them, for tests in which none runs.
import { hashClassSpec, hashPoolTemplate } from "../../../shared/hash/hash.ts";
import { launchAnnotations } from "../../../shared/hash/record.ts";
import { classStampAnnotations, poolStampAnnotations } from "../../../shared/hash/stamp.ts";
import { nodeClaim } from "../objects.ts";

export const OLD_IMAGE = "202601.05.0";
export const NEW_IMAGE = "202601.19.0";
export const KUBERNETES = "1.34.1";

export const imageId = (version, definition = "2204gen2containerd") =>
  `/CommunityGalleries/AKSUbuntu-38d80f77-467a-481f-a8d4-09b6d4220bd2/images/${definition}/versions/${version}`;

export const condition = (type, more = {}) => ({
  type,
  status: "True",
  reason: type,
  message: "",
  lastTransitionTime: "2026-01-20T00:00:00Z",
  ...more,
});

export const classStamp = (spec) => classStampAnnotations({ hash: hashClassSpec(spec, "v3").hash, version: "v3" });

export const poolStamp = (template) => poolStampAnnotations({ hash: hashPoolTemplate(template).hash, version: "v3" });

export const classStatus = (observedGeneration, image = OLD_IMAGE) => ({
  kubernetesVersion: KUBERNETES,
  images: [{ id: imageId(image), requirements: [] }],
  conditions: ["KubernetesVersionReady", "ImagesReady", "Ready"].map((type) => condition(type, { observedGeneration })),
});

/** An initialized claim of `pool`, built from `nodeClass` as it is. Only our own programs keep a `record`. */
export function launchedClaim(name, pool, nodeClass, { record = false, labels = {} } = {}) {
  const { metadata, spec } = pool.spec.template;
  const claim = nodeClaim(name, nodeClass.metadata.name, spec, {
    labels: {
      "karpenter.sh/nodepool": pool.metadata.name,
      "karpenter.sh/capacity-type": "on-demand",
      "karpenter.azure.com/sku-family": "D",
      "kubernetes.io/arch": "amd64",
      "kubernetes.io/os": "linux",
      ...metadata?.labels,
      ...labels,
    },
    annotations: {
      ...metadata?.annotations,
      ...poolStamp(pool.spec.template),
      ...(record ? launchAnnotations(nodeClass) : classStamp(nodeClass.spec)),
    },
  });
  const status = {
    providerID: `azure:///vm/aks-${name}`,
    nodeName: `aks-${name}`,
    imageID: nodeClass.status.images[0].id,
    conditions: ["Launched", "Registered", "Initialized"].map((type) => condition(type)),
  };
  return { ...claim, status };
}

export const nodeOfClaim = ({ metadata, status }) => ({
  metadata: { name: status.nodeName, labels: { ...metadata.labels, "karpenter.sh/initialized": "true" } },
  spec: { providerID: status.providerID },
  status: { conditions: [{ type: "Ready", status: "True" }], nodeInfo: { kubeletVersion: `v${KUBERNETES}` } },
});

// The least that the API server accepts of each kind. `metadata` adds labels, annotations and the like.

export const nodeClassRef = (name = "default") => ({ group: "karpenter.azure.com", kind: "AKSNodeClass", name });

export const nodeClass = (name = "default", spec = {}, metadata = {}) => ({
  apiVersion: "karpenter.azure.com/v1beta1",
  kind: "AKSNodeClass",
  metadata: { name, ...metadata },
  spec,
});

export const nodeClaim = (name, className = "default", spec = {}, metadata = {}) => ({
  apiVersion: "karpenter.sh/v1",
  kind: "NodeClaim",
  metadata: { name, ...metadata },
  spec: { nodeClassRef: nodeClassRef(className), requirements: [], ...spec },
});

/** `spec.template` may give just the parts that differ. */
export const nodePool = (name, className = "default", { template = {}, ...spec } = {}, metadata = {}) => ({
  apiVersion: "karpenter.sh/v1",
  kind: "NodePool",
  metadata: { name, ...metadata },
  spec: {
    ...spec,
    template: { ...template, spec: { nodeClassRef: nodeClassRef(className), requirements: [], ...template.spec } },
  },
});

export const requirement = (key, ...values) => ({ key, operator: "In", values });

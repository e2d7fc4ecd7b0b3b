# What the webhook may do. It reads classes, pools and claims, and writes none of them.
cluster:
  - apiGroups: [karpenter.azure.com]
    resources: [aksnodeclasses]
    verbs: [get, list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [list]
  # To keep caBundle true.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [aks-karpenter]
    verbs: [get, list, watch, patch]
  # To see who manages the cluster.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [karpenter-leader-election, aks-karpenter-controller]
    verbs: [list]
namespace:
  # RBAC cannot limit `create` to a name.
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [create]
  # The certificate that the replicas share.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [aks-karpenter-webhook-tls]
    verbs: [get, list, watch, update]
  # Its public half, for `doctor`.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [aks-karpenter-webhook]
    verbs: [get, update]
kubeSystem: []

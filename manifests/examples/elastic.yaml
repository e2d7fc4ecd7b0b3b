# Buys nodes for pending pods, up to 100 CPUs, and gives them back a minute after they are no longer needed.
apiVersion: karpenter.azure.com/v1beta1
kind: AKSNodeClass
metadata:
  name: elastic
spec:
  imageFamily: Ubuntu
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: elastic
spec:
  limits: { cpu: "100" }
  disruption:
    consolidateAfter: 1m
  template:
    spec:
      nodeClassRef: { group: karpenter.azure.com, kind: AKSNodeClass, name: elastic }
      requirements:
        - { key: karpenter.azure.com/sku-family, operator: In, values: [D] }
        - { key: karpenter.sh/capacity-type, operator: In, values: [on-demand] }
        - { key: kubernetes.io/arch, operator: In, values: [amd64] }

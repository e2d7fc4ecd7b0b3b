# One NVIDIA node, spot where that is to be had, kept for pods that tolerate its taint.
apiVersion: karpenter.azure.com/v1beta1
kind: AKSNodeClass
metadata:
  name: gpu
spec:
  imageFamily: Ubuntu2204
  osDiskSizeGB: 256
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: gpu
spec:
  replicas: 1
  template:
    spec:
      nodeClassRef: { group: karpenter.azure.com, kind: AKSNodeClass, name: gpu }
      terminationGracePeriod: 1h
      taints:
        - { key: nvidia.com/gpu, effect: NoSchedule }
      requirements:
        - { key: karpenter.azure.com/sku-gpu-manufacturer, operator: In, values: [nvidia] }
        - { key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand] }

# Takes an image only when it is a week old, and replaces nodes only on Sundays from 01:00 to 05:00 UTC.
apiVersion: karpenter.azure.com/v1beta1
kind: AKSNodeClass
metadata:
  name: cautious
  annotations:
    aks-karpenter.io/image-minimum-age: 168h
spec:
  imageFamily: AzureLinux
  tags:
    environment: production
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: cautious
spec:
  replicas: 2
  # One more than replicas, since a new node comes before an old one goes.
  limits: { nodes: "3" }
  disruption:
    consolidateAfter: Never
    budgets:
      - nodes: "1"
      # A scheduled budget limits only its own hours, so it is the rest of the week that must be closed.
      - { nodes: "0", reasons: [Drifted], schedule: 0 5 * * sun, duration: 164h }
  template:
    spec:
      nodeClassRef: { group: karpenter.azure.com, kind: AKSNodeClass, name: cautious }
      # Expiry ignores budgets.
      expireAfter: Never
      requirements:
        - { key: karpenter.sh/capacity-type, operator: In, values: [on-demand] }
        - { key: karpenter.azure.com/sku-cpu, operator: Gt, values: ["3"] }

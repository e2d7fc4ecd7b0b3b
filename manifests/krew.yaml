# `npm run release` and `npm run krew` add the version and their archives, and write the result to release/.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: aks-karpenter
spec:
  shortDescription: See and control what replaces your AKS nodes
  description: |
    Explains why Karpenter or Node Auto Provisioning is replacing a node,
    previews which nodes an edit would replace, and holds or calls off a roll.
  caveats: |
    For shell completion, run `kubectl aks-karpenter completion`.

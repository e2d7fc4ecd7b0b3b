# `npm run krew -- URL` builds the archive, and writes this manifest beside it with the blanks filled in.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: aks-karpenter
spec:
  version: VERSION
  shortDescription: See and control what replaces your AKS nodes
  description: |
    Explains why Karpenter or Node Auto Provisioning is replacing a node,
    previews which nodes an edit would replace, and holds or calls off a roll.
  caveats: |
    This plugin needs Node.js 20.19 or later on the PATH.
    For shell completion, run `kubectl aks-karpenter completion`.
  platforms:
    - selector:
        matchExpressions:
          - { key: os, operator: In, values: [darwin, linux] }
      uri: URL
      sha256: SHA256
      bin: dist/plugin/kubectl-aks_karpenter.js

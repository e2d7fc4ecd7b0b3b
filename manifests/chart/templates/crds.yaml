{{- if and .Values.standalone .Values.crds.install }}
{{- range list "aksnodeclasses" "nodeclaims" "nodepools" }}
{{- $crd := $.Files.Get (printf "generated/%s.yaml" .) | fromYaml }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ $crd.metadata.name }}
  labels:
    {{- include "labels" $ | nindent 4 }}
  # Deleting a CRD deletes every claim, and so every node. No tool may prune it.
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  {{- toYaml $crd.spec | nindent 2 }}
{{- end }}
{{- end }}

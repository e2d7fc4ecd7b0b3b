{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: aks-karpenter-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "labels" . | nindent 4 }}
    grafana_dashboard: "1"
data:
  aks-karpenter.json: {{ .Files.Get "generated/dashboard.json" | quote }}
{{- end }}

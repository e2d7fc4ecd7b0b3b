{{- if .Values.webhook.enabled }}
{{- $webhook := dict "root" . "program" "webhook" "subjects" list }}
{{- include "rbac" $webhook }}
{{- include "program" $webhook }}
---
# No caBundle, which the webhook or cert-manager fills in, and no namespaceSelector, which AKS does.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: aks-karpenter
  labels:
    {{- include "labels" . | nindent 4 }}
  {{- if .Values.webhook.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/aks-karpenter-webhook
  {{- end }}
webhooks:
  {{- range get (.Files.Get "generated/webhooks.yaml" | fromYaml) "webhooks" }}
  - clientConfig:
      {{- with $.Values.webhook.url }}
      url: {{ printf "%s/stamp" . | quote }}
      {{- else }}
      service: { name: aks-karpenter-webhook, namespace: {{ $.Release.Namespace | quote }}, port: 443, path: /stamp }
      {{- end }}
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

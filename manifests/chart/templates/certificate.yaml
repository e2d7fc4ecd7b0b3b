{{- if and .Values.webhook.enabled .Values.webhook.certManager.enabled }}
{{- $webhook := dict "root" . "program" "webhook" }}
{{- $issuer := .Values.webhook.certManager.issuerRef }}
{{- if not $issuer }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "metadata" $webhook | nindent 2 }}
spec:
  selfSigned: {}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "metadata" $webhook | nindent 2 }}
spec:
  secretName: aks-karpenter-webhook-certificate
  commonName: aks-karpenter-webhook
  dnsNames:
    - aks-karpenter-webhook.{{ .Release.Namespace }}.svc
  issuerRef:
    {{- default (dict "kind" "Issuer" "name" "aks-karpenter-webhook") $issuer | toYaml | nindent 4 }}
{{- end }}

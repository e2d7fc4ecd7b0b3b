{{- if .Values.standalone }}
{{- $controller := dict "root" . "program" "controller" "subjects" list }}
{{- include "rbac" $controller }}
{{- include "program" $controller }}
{{- end }}

{{- if and (include "records" .) (not .Values.standalone) }}
{{- $observer := dict "root" . "program" "observer" "subjects" list }}
{{- include "rbac" $observer }}
{{- include "program" $observer }}
{{- end }}

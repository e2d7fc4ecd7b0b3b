{{- include "rbac" (dict "root" . "program" "reader" "subjects" .Values.readers) }}

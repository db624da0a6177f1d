apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tidewalk.name" . }}
  labels: {{- include "tidewalk.labels" . | nindent 4 }}
data:
  tidewalk.toml: {{ .Values.settings | toJson }}

{{- if and .Values.existingSecret .Values.secrets }}
{{- fail "give secrets or existingSecret, not both" }}
{{- else if not .Values.existingSecret }}
{{- /* An upgrade keeps the token that the first install drew. */}}
{{- $stored := lookup "v1" "Secret" .Release.Namespace (include "tidewalk.name" .) }}
{{- $token := dig "data" "TIDEWALK_HTTP_TOKEN" "" $stored | b64dec | default (randAlphaNum 40) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "tidewalk.name" . }}
  labels: {{- include "tidewalk.labels" . | nindent 4 }}
data:
  {{- range $name, $value := merge (dict) .Values.secrets (dict "TIDEWALK_HTTP_TOKEN" $token) }}
  {{ $name }}: {{ $value | toString | b64enc | quote }}
  {{- end }}
{{- end }}

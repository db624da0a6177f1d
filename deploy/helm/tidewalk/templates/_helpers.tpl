{{- define "tidewalk.name" -}}
{{- $name := ternary .Release.Name (printf "%s-tidewalk" .Release.Name) (contains "tidewalk" .Release.Name) -}}
{{- $name | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "tidewalk.secret" -}}
{{- .Values.existingSecret | default (include "tidewalk.name" .) -}}
{{- end }}

{{- define "tidewalk.labels" -}}
app.kubernetes.io/name: tidewalk
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

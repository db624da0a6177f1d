{{- if .Values.monitoring.enabled }}
{{- $labels := merge (include "tidewalk.labels" . | fromYaml) .Values.monitoring.labels }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "tidewalk.name" . }}
  labels: {{ $labels | toJson }}
spec:
  jobLabel: app.kubernetes.io/name # the rules and the dashboard expect job="tidewalk"
  selector:
    matchLabels: {{- include "tidewalk.labels" . | nindent 6 }}
  endpoints:
    - port: http
      authorization:
        credentials: { name: {{ include "tidewalk.secret" . }}, key: TIDEWALK_HTTP_TOKEN }
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "tidewalk.name" . }}
  labels: {{ $labels | toJson }}
spec: {{- .Files.Get "files/rules.yml" | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tidewalk.name" . }}-dashboard
  labels: {{ merge (dict "grafana_dashboard" "1") $labels | toJson }}
data:
  tidewalk.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}

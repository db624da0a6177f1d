apiVersion: v1
kind: Service
metadata:
  name: {{ include "tidewalk.name" . }}
  labels: {{- include "tidewalk.labels" . | nindent 4 }}
spec:
  selector: {{- include "tidewalk.labels" . | nindent 4 }}
  ports:
    - { name: http, port: 6066, targetPort: http }

apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "tidewalk.name" . }}
  labels: {{- include "tidewalk.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  # Longer than the startup probe, or a rollout would be called failed while it recovers.
  progressDeadlineSeconds: 4200
  # A new worker with wrong settings exits, and the old one goes on.
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: {{- include "tidewalk.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "tidewalk.labels" . | nindent 8 }}
      annotations:
        checksum/settings: {{ list .Values.settings .Values.secrets | toJson | sha256sum | quote }}
    spec:
      automountServiceAccountToken: false
      # Links to services would arrive as TIDEWALK_* variables, which are settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45 # time to leave checkpoints
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      imagePullSecrets: {{ .Values.image.pullSecrets | toJson }}
      nodeSelector: {{ .Values.nodeSelector | toJson }}
      tolerations: {{ .Values.tolerations | toJson }}
      affinity: {{ .Values.affinity | toJson }}
      containers:
        - name: worker
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          args: [serve, --http-host, 0.0.0.0, --http-port, "6066"]
          envFrom:
            - secretRef: { name: {{ include "tidewalk.secret" . }} }
          ports:
            - { name: http, containerPort: 6066 }
          # A rollout waits until the worker has compiled, joined and recovered its networks.
          startupProbe:
            httpGet: { port: http, path: "/readyz?allow=failing,halted,stuck,overdue" }
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 720
          # One network's trouble must not cut off the others, or the dashboard that explains it.
          readinessProbe:
            httpGet: { port: http, path: "/readyz?allow=recovering,failing,halted,stuck,overdue" }
            periodSeconds: 10
            timeoutSeconds: 5
          # A restart cures only a stuck network or a silent worker, and it interrupts all the rest.
          livenessProbe:
            httpGet: { port: http, path: "/healthz?allow=failing,halted,overdue" }
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 10
          resources: {{ .Values.resources | toJson }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/tidewalk, readOnly: true }
            - { name: engines, mountPath: /var/cache/tidewalk }
            - { name: tmp, mountPath: /tmp }
            {{- if .Values.tlsSecret }}
            - { name: tls, mountPath: /etc/tidewalk-tls, readOnly: true }
            {{- end }}
      volumes:
        - { name: settings, configMap: { name: {{ include "tidewalk.name" . }} } }
        - { name: engines, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
        {{- with .Values.tlsSecret }}
        - { name: tls, secret: { secretName: {{ . | quote }} } }
        {{- end }}

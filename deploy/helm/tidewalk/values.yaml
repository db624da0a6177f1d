image:
  repository: tidewalk # build deploy/Dockerfile, and push it to a registry of yours
  tag: "" # the chart's appVersion
  pullSecrets: []

# One worker runs a whole network, so workers beyond the number of networks only stand by.
replicas: 1

# The text of tidewalk.toml. Give your own with --set-file settings=tidewalk.toml
settings: |
  kafka = "kafka:9092"
  redis = "redis://redis:6379"

  [graphs.social]

  [spaces.fleet]
  radius = 50
  max_gap = 300

# Variables that override the settings, and are kept in a Secret: TIDEWALK_REDIS,
# TIDEWALK_KAFKA_PASSWORD, and so on. TIDEWALK_HTTP_TOKEN is drawn at random if it is not here.
secrets: {}
# Or the name of your own Secret with such keys. It must hold TIDEWALK_HTTP_TOKEN.
existingSecret: ""
# A Secret whose keys appear as files in /etc/tidewalk-tls, for kafka_ca_file and the like.
tlsSecret: ""

resources:
  requests: { cpu: 1, memory: 2Gi }
nodeSelector: {}
tolerations: []
affinity: {}

monitoring:
  # A ServiceMonitor and alert rules for the Prometheus Operator, and a dashboard for Grafana's
  # sidecar.
  enabled: false
  labels: {} # those by which your Prometheus selects them

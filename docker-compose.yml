# One machine's tidewalk, with every port on loopback. See docs/deployment.md.
name: tidewalk

services:
  # Draws the two secrets at the first start, so that there is no default to forget to change.
  secrets:
    image: busybox:1.37
    network_mode: none
    command:
      - sh
      - -ec
      - |
        for file in token/token grafana/password; do
          [ -s "$$file" ] || od -An -N24 -tx1 /dev/urandom | tr -d ' \n' > "$$file"
        done
    working_dir: /secrets
    volumes: [token:/secrets/token, grafana-password:/secrets/grafana]

  kafka:
    image: apache/kafka:4.2.1
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    volumes: [kafka:/var/lib/kafka/data]
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 15s
      timeout: 30s
      start_period: 2m

  redis:
    image: redis:7.4
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    ports: ["127.0.0.1:6379:6379"]
    volumes: [redis:/data]
    healthcheck:
      # While it loads its file, Redis answers with an error and redis-cli still exits with 0.
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
      start_period: 2m

  tidewalk:
    build: { context: ., dockerfile: deploy/Dockerfile }
    restart: unless-stopped
    depends_on:
      secrets: { condition: service_completed_successfully }
      kafka: { condition: service_healthy }
      redis: { condition: service_healthy }
    entrypoint: [sh, -ec, 'TIDEWALK_HTTP_TOKEN=$$(cat /secrets/token) exec tidewalk "$$@"', tidewalk]
    command: [serve, --http-host, 0.0.0.0]
    environment:
      TIDEWALK_KAFKA: kafka:19092
      TIDEWALK_REDIS: redis://redis:6379
      TIDEWALK_HTTP_PORT: 6066
    configs: [{ source: settings, target: /etc/tidewalk/tidewalk.toml }]
    ports: ["127.0.0.1:6066:6066"]
    volumes: ["token:/secrets:ro", engines:/var/cache/tidewalk]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 45s # time to leave checkpoints
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen("http://127.0.0.1:6066/readyz")
      interval: 10s
      start_period: 3m

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    depends_on:
      secrets: { condition: service_completed_successfully }
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - token:/secrets:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.1
    restart: unless-stopped
    depends_on:
      secrets: { condition: service_completed_successfully }
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /secrets/password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/tidewalk.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/tidewalk.json:/etc/grafana/dashboards/tidewalk.json:ro
      - grafana-password:/secrets:ro
      - grafana:/var/lib/grafana

configs:
  settings:
    file: ${TIDEWALK_CONFIG:-deploy/tidewalk.toml}

volumes:
  token:
  grafana-password:
  kafka:
  redis:
  engines:
  prometheus:
  grafana:

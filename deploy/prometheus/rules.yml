# A network's alerts leave out the worker, so that they hold when the network moves.
# `namespace` keeps installations apart on Kubernetes, and is absent elsewhere.
# `shard` keeps one shard's trouble from being hidden by the others.
groups:
  - name: tidewalk
    rules:
      - alert: TidewalkNoWorker
        expr: max by (namespace) (up{job="tidewalk"}) == 0 or absent(up{job="tidewalk"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No worker answers. Read the workers' logs, and check the scrape's token.

      - alert: TidewalkNetworkUnowned
        expr: max by (namespace, network, shard) (tidewalk_owned) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No worker runs {{ $labels.network }}. Check that the workers reach Kafka.

      - alert: TidewalkNetworkHalted
        expr: max by (namespace, network) (tidewalk_state{state="halted"}) == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.network }} is halted. `tidewalk status` gives the cause and the remedy."

      - alert: TidewalkNetworkStalled
        expr: max by (namespace, network, shard) (tidewalk_state{state=~"recovering|failing|stuck|overdue"}) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.network }} gets nowhere. `tidewalk status` and /healthz say why."

      - alert: TidewalkRecoveringOften
        expr: sum by (namespace, network, shard) (increase(tidewalk_recoveries_total[15m])) > 5
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.network }} keeps recovering. Its owner's log names the failures."

      # A backlog that shrinks needs nobody.
      - alert: TidewalkFallingBehind
        expr: |
          max by (namespace, network, shard) (tidewalk_lag_messages) > 10000
          and max by (namespace, network, shard) (deriv(tidewalk_lag_messages[10m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.network }} reads more slowly than its input grows. Give it more CPU."

      - alert: TidewalkManyRejects
        expr: |
          sum by (namespace, network) (rate(tidewalk_rejected_total[5m]))
          / sum by (namespace, network) (rate(tidewalk_messages_total[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Over 5% of the input is rejected. See `tidewalk tail {{ $labels.network }} rejected`.

      - alert: TidewalkCheckpointsFailing
        expr: max by (namespace, network) (tidewalk_checkpoint_failing) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.network }} would recover slowly. `tidewalk status` gives the cause."

      - alert: TidewalkVectorsStale
        expr: max by (namespace, network) (tidewalk_graph_stale_seconds) > 600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The vectors of {{ $labels.network }} are over 10 minutes behind its edges.

      - alert: TidewalkGapsNotBridged
        expr: min by (namespace, network) (tidewalk_space_bridged_ratio) < 0.8
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.network }} misses contacts. `tidewalk status` suggests a max_gap."

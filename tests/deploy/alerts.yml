# promtool test rules tests/deploy/alerts.yml
# Each case checks all that fires, so an alert that should keep quiet fails it too.
rule_files: [../../deploy/prometheus/rules.yml]

tests:
  - name: one worker down is quiet, and the last one down alerts
    interval: 1m
    input_series:
      - { series: 'up{job="tidewalk", instance="a"}', values: 0x20 }
      - { series: 'up{job="tidewalk", instance="b"}', values: 1x9 0x10 }
    promql_expr_test:
      - expr: &firing count by (alertname, network) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 13m
        exp_samples: [{ labels: '{alertname="TidewalkNoWorker"}', value: 1 }]

  - name: no worker to scrape alerts
    interval: 1m
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples: [{ labels: '{alertname="TidewalkNoWorker"}', value: 1 }]

  - name: a network that moves is quiet, and one that nobody takes alerts
    interval: 1m
    input_series:
      - { series: 'up{job="tidewalk"}', values: 1x60 }
      - { series: 'tidewalk_owned{network="moved", instance="a"}', values: 1 1 0x20 }
      - { series: 'tidewalk_owned{network="moved", instance="b"}', values: 0 0 0 1x20 }
      - { series: 'tidewalk_owned{network="left", instance="a"}', values: 1 1 0x20 }
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples: []
      - expr: *firing
        eval_time: 8m
        exp_samples: [{ labels: '{alertname="TidewalkNetworkUnowned", network="left"}', value: 1 }]

  - name: a halt alerts at once, and only once
    interval: 1m
    input_series:
      - { series: 'up{job="tidewalk"}', values: 1x60 }
      - { series: 'tidewalk_state{network="fleet", state="halted"}', values: 0 0 1x10 0 }
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 2m
        exp_samples: [{ labels: '{alertname="TidewalkNetworkHalted", network="fleet"}', value: 1 }]
      - expr: *firing
        eval_time: 12m
        exp_samples: [{ labels: '{alertname="TidewalkNetworkHalted", network="fleet"}', value: 1 }]
      - expr: *firing
        eval_time: 13m
        exp_samples: []

  - name: a short recovery is quiet, and failing on one worker after another alerts
    interval: 1m
    input_series:
      - { series: 'up{job="tidewalk"}', values: 1x60 }
      - { series: 'tidewalk_state{network="quick", state="recovering"}', values: 1 1 0x10 }
      - { series: 'tidewalk_state{network="fleet", state="stuck", instance="a"}', values: 1 1 1 stale }
      - { series: 'tidewalk_state{network="fleet", state="failing", instance="b"}', values: _ _ _ 1x10 }
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples: [{ labels: '{alertname="TidewalkNetworkStalled", network="fleet"}', value: 1 }]

  - name: one recovery is quiet, and one a minute alerts
    interval: 1m
    input_series:
      - { series: 'up{job="tidewalk"}', values: 1x60 }
      - { series: 'tidewalk_recoveries_total{network="once"}', values: 1 1 2x20 }
      - { series: 'tidewalk_recoveries_total{network="fleet"}', values: 1+1x20 }
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 10m
        exp_samples: [{ labels: '{alertname="TidewalkRecoveringOften", network="fleet"}', value: 1 }]

  - name: a shrinking backlog is quiet, and a growing one alerts
    interval: 1m
    input_series:
      - { series: 'up{job="tidewalk"}', values: 1x60 }
      - { series: 'tidewalk_lag_messages{network="shrinking"}', values: 900000-10000x30 }
      - { series: 'tidewalk_lag_messages{network="small"}', values: 0+10x30 }
      - { series: 'tidewalk_lag_messages{network="fleet"}', values: 0+5000x30 }
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 20m
        exp_samples: [{ labels: '{alertname="TidewalkFallingBehind", network="fleet"}', value: 1 }]

  - name: few rejects or no input are quiet, and a tenth rejected alerts
    interval: 1m
    input_series:
      - { series: 'up{job="tidewalk"}', values: 1x60 }
      - { series: 'tidewalk_messages_total{network="idle"}', values: 50x30 }
      - { series: 'tidewalk_rejected_total{network="idle"}', values: 50x30 }
      - { series: 'tidewalk_messages_total{network="few"}', values: 0+1000x30 }
      - { series: 'tidewalk_rejected_total{network="few"}', values: 0+10x30 }
      - { series: 'tidewalk_messages_total{network="fleet"}', values: 0+1000x30 }
      - { series: 'tidewalk_rejected_total{network="fleet"}', values: 0+100x30 }
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples: []
      - expr: *firing
        eval_time: 15m
        exp_samples: [{ labels: '{alertname="TidewalkManyRejects", network="fleet"}', value: 1 }]

  - name: a restart of Redis is quiet, and a lasting failure alerts
    interval: 1m
    input_series:
      - { series: 'up{job="tidewalk"}', values: 1x60 }
      - { series: 'tidewalk_checkpoint_failing{network="brief"}', values: 1 1 0x20 }
      - { series: 'tidewalk_checkpoint_failing{network="fleet"}', values: 1x20 }
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 11m
        exp_samples: [{ labels: '{alertname="TidewalkCheckpointsFailing", network="fleet"}', value: 1 }]

  - name: vectors that wait ever longer alert
    interval: 1m
    input_series:
      - { series: 'up{job="tidewalk"}', values: 1x60 }
      - { series: 'tidewalk_graph_stale_seconds{network="fresh"}', values: 30x30 }
      - { series: 'tidewalk_graph_stale_seconds{network="social"}', values: 0+60x30 }
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples: []
      - expr: *firing
        eval_time: 17m
        exp_samples: [{ labels: '{alertname="TidewalkVectorsStale", network="social"}', value: 1 }]

  - name: a max_gap that bridges half of the gaps alerts
    interval: 1m
    input_series:
      - { series: 'up{job="tidewalk"}', values: 1x60 }
      - { series: 'tidewalk_space_bridged_ratio{network="fine"}', values: 0.97x30 }
      - { series: 'tidewalk_space_bridged_ratio{network="fleet"}', values: 0.5x30 }
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 16m
        exp_samples: [{ labels: '{alertname="TidewalkGapsNotBridged", network="fleet"}', value: 1 }]

rule_files: [alerts.yml]

tests:
  - name: A change of leader raises nothing, and a cluster without one does.
    interval: 30s
    input_series:
      - { series: 'tejo_node_has_leader{job="tejo",instance="a"}', values: 1 1 0 0 0 0 0 0 0 0 }
      - { series: 'tejo_node_has_leader{job="tejo",instance="b"}', values: 1 1 0 1 1 1 0 0 0 0 0 }
    alert_rule_test:
      - { eval_time: 2m, alertname: TejoNoLeader, exp_alerts: [] }
      - eval_time: 5m
        alertname: TejoNoLeader
        exp_alerts:
          - exp_labels: { job: tejo, severity: critical }
            exp_annotations: { summary: "No node leads, so no pipeline runs. Check etcd." }
  - name: Only the pipeline that has failed is named.
    interval: 1m
    input_series:
      - { series: 'tejo_pipeline_state{job="tejo",pipeline="bad",state="failed"}', values: 0 1 }
      - { series: 'tejo_pipeline_state{job="tejo",pipeline="good",state="failed"}', values: 0 0 }
      - { series: 'tejo_pipeline_state{job="tejo",pipeline="good",state="running"}', values: 1 1 }
    alert_rule_test:
      - eval_time: 1m
        alertname: TejoPipelineFailed
        exp_alerts:
          - exp_labels: { job: tejo, pipeline: bad, severity: critical }
            exp_annotations: { summary: "bad has failed. `tejo status` gives the cause." }
  - name: An open window raises nothing, and a blocked sink is a stall but no outage.
    interval: 1m
    input_series:
      - { series: 'tejo_pipeline_wait_cause{job="tejo",pipeline="hourly",cause="open_window"}', values: 1x10 }
      - { series: 'tejo_pipeline_wait_cause{job="tejo",pipeline="full",cause="blocked_sink"}', values: 1x10 }
      - { series: 'tejo_pipeline_waiting{job="tejo",pipeline="full"}', values: 0x10 }
    alert_rule_test:
      - { eval_time: 10m, alertname: TejoPipelineWaiting, exp_alerts: [] }
      - eval_time: 10m
        alertname: TejoPipelineStalled
        exp_alerts:
          - exp_labels: { job: tejo, pipeline: full, cause: blocked_sink, severity: warning }
            exp_annotations: { summary: "full runs but gives no results (blocked_sink). `tejo status` names the operator." }
  - name: A watermark that moves every few minutes has not stalled.
    interval: 1m
    input_series:
      - { series: 'tejo_source_watermark_stalled_seconds{job="tejo",pipeline="p",source="rates"}', values: 0+60x11 }
      - { series: 'tejo_source_watermark_stalled_seconds{job="tejo",pipeline="p",source="bids"}', values: 0+60x5 0+60x5 }
    alert_rule_test:
      - { eval_time: 9m, alertname: TejoWatermarkStalled, exp_alerts: [] }
      - eval_time: 11m
        alertname: TejoWatermarkStalled
        exp_alerts:
          - exp_labels: { job: tejo, pipeline: p, source: rates, severity: warning }
            exp_annotations: { summary: "The watermark of rates in p stands still, so no window closes. `tejo status` says why." }
  - name: A lag that grows raises an alert. One that shrinks, stays or is worked off in between does not.
    interval: 1m
    input_series:
      - { series: 'tejo_source_lag{job="tejo",pipeline="p",source="growing",unit="messages"}', values: 100+100x30 }
      - { series: 'tejo_source_lag{job="tejo",pipeline="p",source="backfill",unit="bytes"}', values: 9000-100x30 }
      - { series: 'tejo_source_lag{job="tejo",pipeline="p",source="steady",unit="messages"}', values: 50x30 }
      - { series: 'tejo_source_lag{job="tejo",pipeline="p",source="bursts",unit="messages"}', values: 0+10x7 0+100x7 0+1000x7 0+9000x7 }
    alert_rule_test:
      - { eval_time: 10m, alertname: TejoLagGrowing, exp_alerts: [] }
      - eval_time: 30m
        alertname: TejoLagGrowing
        exp_alerts:
          - exp_labels: { job: tejo, pipeline: p, source: growing, severity: warning }
            exp_annotations: { summary: "growing of p falls further behind its input. `tejo status` names the bottleneck or the wait." }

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

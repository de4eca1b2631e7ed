# A pipeline's series come from whichever node leads, so the rules leave out the instance.
groups:
  - name: tejo
    rules:
      - alert: TejoNodeDown
        expr: up{job=~".*tejo.*"} < 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped. If it is a node of a cluster, the others have its work."
      - alert: TejoNoLeader
        expr: max by (job) (tejo_node_has_leader) < 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No node leads, so no pipeline runs. Check etcd.
      - alert: TejoNodeUnusable
        expr: min by (job, node) (tejo_cluster_node_usable) < 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node }} takes no actors. `tejo nodes` says why."
      - alert: TejoPipelineFailed
        expr: max by (job, pipeline) (tejo_pipeline_state{state="failed"}) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.pipeline }} has failed. `tejo status` gives the cause."
      - alert: TejoPipelineWaiting
        expr: max by (job, pipeline) (tejo_pipeline_waiting) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.pipeline }} waits for a server, a node or a hung actor. `tejo status` says which."
      - alert: TejoPipelineStalled
        expr: max by (job, pipeline, cause) (tejo_pipeline_wait_cause{cause=~"blocked_sink|stuck|late|dead_letters"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} runs but gives no results ({{ $labels.cause }}). `tejo status` names the operator."
      - alert: TejoWatermarkStalled
        expr: max by (job, pipeline, source) (tejo_source_watermark_stalled_seconds) > 600
        labels: { severity: warning }
        annotations:
          summary: "The watermark of {{ $labels.source }} in {{ $labels.pipeline }} stands still, so no window closes. `tejo status` says why."
      # The lag has risen over ten minutes, in which the source never caught up.
      - alert: TejoLagGrowing
        expr: max by (job, pipeline, source) (deriv(tejo_source_lag[10m]) * (min_over_time(tejo_source_lag[10m]) > bool 0)) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.source }} of {{ $labels.pipeline }} falls further behind its input. `tejo status` names the bottleneck or the wait."
      - alert: TejoRestartingOften
        expr: sum by (job, pipeline, operator) (increase(tejo_operator_restarts_total[15m])) > 10
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.operator }} of {{ $labels.pipeline }} keeps restarting. The live graph lists the causes."
      - alert: TejoConnectorAway
        expr: max by (job, pipeline, operator) (tejo_actor_reconnecting) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.operator }} of {{ $labels.pipeline }} cannot reach its server."
      - alert: TejoCheckpointOverdue
        expr: max by (job, pipeline) (tejo_pipeline_checkpoint_overdue) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} completes no checkpoint, so it commits nothing. Its log names the operator."
      - alert: TejoDeadLetters
        expr: sum by (job, pipeline) (increase(tejo_actor_dead_letters_total[10m]) + increase(tejo_actor_late_records_total[10m])) > 0
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.pipeline }} has set records aside. Its dead letters say why."
      - alert: TejoBackpressure
        expr: max by (job, pipeline) (rate(tejo_actor_blocked_seconds_total[5m])) > 0.9
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} is not keeping up. The live graph names the bottleneck."
      - alert: TejoFewFilesLeft
        expr: process_open_fds / process_max_fds * on (job, instance) tejo_build_info > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is near its limit of open files. Raise it."

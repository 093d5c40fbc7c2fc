# Prometheus alerting rules. They expect the daemon's /metrics to be scraped by a job named `moorage`.
groups:
  - name: moorage
    rules:
      - alert: MoorageDown
        expr: absent(up{job="moorage"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Moorage daemon answers. Add-ons keep running, but nothing repairs or upgrades them.
      - alert: MooragePartDown
        expr: moorage_part_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.part }} is down. See `moorage status`."
      - alert: MoorageApplianceNeedsCare
        expr: moorage_findings{severity="Failure"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The check {{ $labels.check }} fails. See `moorage doctor`."
      - alert: MoorageBackupIsOld
        expr: time() - (moorage_last_backup_timestamp_seconds > 0) > 2 * 86400
        labels: {severity: warning}
        annotations:
          summary: The last backup is over two days old.
      - alert: MoorageObjectsFailed
        expr: moorage_objects{phase="Failed", kind!="Installation"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} objects of the kind {{ $labels.kind }} have failed. See `moorage problems`."
      - alert: MoorageDeploymentFailed
        expr: increase(moorage_deployments_total{result="failed"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A change failed on a cluster. See `moorage problems`.
      - alert: MoorageChangeFailureRateHigh
        expr: >-
          sum(increase(moorage_deployments_total{result="failed"}[1d])) / sum(increase(moorage_deployments_total[1d])) > 0.25
          and sum(increase(moorage_deployments_total[1d])) > 8
        labels: {severity: info}
        annotations:
          summary: Over a quarter of the last day's changes failed.

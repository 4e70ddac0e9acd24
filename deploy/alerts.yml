# Prometheus alert rules. They expect the scrape job to be named rotatord.
groups:
  - name: rotatord
    rules:
      - alert: RotatordHalted
        expr: rotatord_rotation_held{reason="halted"} == 1
        labels: { severity: critical }
        annotations:
          summary: "Fleet {{ $labels.fleet }} has halted, and a member may be out of service"
          description: "Run `rotatord status {{ $labels.fleet }}` and follow the runbook."

      - alert: RotatordRotationStuck
        expr: rotatord_last_outcome{outcome="failed"} == 1 and on (instance, fleet) rotatord_rotation_open == 1
        for: 30m
        labels: { severity: critical }
        annotations:
          summary: "The rotation of {{ $labels.fleet }} keeps failing, and a member may be out of service"
          description: "Run `rotatord status {{ $labels.fleet }}`. The daemon's log has the error."

      - alert: RotatordRolledBack
        expr: increase(rotatord_runs_total{outcome="rolled-back"}[12h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "A batch of {{ $labels.fleet }} failed on the new AMI and was rolled back"
          description: "`rotatord history {{ $labels.fleet }}` says why."

      - alert: RotatordCannotRotate
        expr: max without (outcome) (rotatord_last_outcome{outcome=~"failed|refused"}) == 1
        for: 2h
        labels: { severity: warning }
        annotations:
          summary: "Runs of {{ $labels.fleet }} fail or are refused"
          description: "Run `rotatord check {{ $labels.fleet }}`."

      - alert: RotatordWaitingForPerson
        expr: rotatord_rotation_held{reason=~"needs-approval|paused|limited"} == 1
        for: 1d
        labels: { severity: warning }
        annotations:
          summary: "The rotation of {{ $labels.fleet }} has waited for a day ({{ $labels.reason }})"
          description: "Run `rotate resume {{ $labels.fleet }}` or `rotate cancel {{ $labels.fleet }}`."

      - alert: RotatordScheduledEvent
        expr: rotatord_scheduled_event_timestamp_seconds - time() < 3 * 86400
        labels: { severity: warning }
        annotations:
          summary: "EC2's {{ $labels.code }} of {{ $labels.member }} in {{ $labels.fleet }} is less than 3 days away, or overdue"
          description: "`rotatord status {{ $labels.fleet }}` has the date. `rotate replace` gives the member a new instance first."

      # Fit the next two to your schedules and your patching policy.
      - alert: RotatordNoRecentSuccess
        expr: time() - rotatord_last_success_timestamp_seconds > 15 * 86400
        labels: { severity: warning }
        annotations:
          summary: "No run has found {{ $labels.fleet }} up to date for 15 days"
          description: "Run `rotatord status {{ $labels.fleet }}`."

      - alert: RotatordOldAMI
        expr: rotatord_oldest_ami_age_seconds > 60 * 86400
        labels: { severity: warning }
        annotations:
          summary: "A member of {{ $labels.fleet }} runs an AMI that is over 60 days old"
          description: "If `rotatord status {{ $labels.fleet }}` shows nobody behind, no new image is being published."

      - alert: RotatordReloadFailed
        expr: rotatord_settings_loaded == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "rotatord on {{ $labels.instance }} runs on older settings"
          description: "`journalctl -u rotatord` has the error. Mend it and reload."

      - alert: RotatordDown
        expr: up{job="rotatord"} == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "rotatord on {{ $labels.instance }} does not answer"
          description: "Run `systemctl status rotatord` there."

# Prometheus rules for one provisioner, scraped as the job "provisioner". The chart puts in its own job,
# and the address of the docs.
groups:
  - name: provisioner
    rules:
      - alert: ProvisionerDown
        expr: max by (namespace, job) (up{job="provisioner"}) == 0 or absent(up{job="provisioner"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of {{ $labels.job }} can be scraped.
          description: A replica that cannot start names the cause in the last line of its log.
          runbook_url: docs/troubleshooting.md#it-doesnt-start

      - alert: ProvisionerHasNoLeader
        expr: |
          max by (namespace, job, role) (provisioner_leader{job="provisioner"}) == 0
          unless max by (namespace, job, role) (provisioner_lease_foreign_holder{job="provisioner"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of {{ $labels.job }} leads the {{ $labels.role }} role.
          description: Their logs say why they cannot take the Lease.
          runbook_url: docs/troubleshooting.md#nothing-happens

      - alert: ProvisionerLeaseHeldByAnother
        expr: max by (namespace, job, role) (provisioner_lease_foreign_holder{job="provisioner"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Another controller holds the {{ $labels.role }} Lease of {{ $labels.job }}.
          description: The stock controller is probably still running. Stop one of the two.
          runbook_url: docs/switching.md#switch-over

      # Twenty minutes allow for an FSx file system. A standby counts the same claims, hence max.
      - alert: ProvisionerClaimStuck
        expr: max by (namespace, job) (provisioner_oldest_pending_claim_age_seconds{job="provisioner"}) > 1200
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A claim has waited over 20 minutes for {{ $labels.job }}.
          description: The events of the Pending claims say why.
          runbook_url: docs/troubleshooting.md#warning-events

      # A resize or a snapshot may wait for hours on the cloud's own work, so it gets a day.
      - alert: ProvisionerOperationStuck
        expr: |
          max by (namespace, job, operation) (provisioner_oldest_pending_operation_age_seconds{job="provisioner",operation!~"resize|snapshot"}) > 1200
          or max by (namespace, job, operation) (provisioner_oldest_pending_operation_age_seconds{job="provisioner",operation=~"resize|snapshot"}) > 86400
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A volume has waited too long for {{ $labels.job }} to {{ $labels.operation }} it.
          description: The leader's status command says which, and what it waits for.
          runbook_url: docs/troubleshooting.md#waiting-events

      # The window spans two of the longest retry intervals, and one failure leaves it before the alert fires.
      - alert: ProvisionerOperationsFailing
        expr: sum by (namespace, job, operation, reason) (increase(provisioner_failures_total{job="provisioner"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} keeps failing to {{ $labels.operation }} ({{ $labels.reason }})."
          description: The Warning events of claims, PVs, VolumeAttachments and snapshots say why.
          runbook_url: docs/troubleshooting.md#warning-events

      # The limiter finds the quota by being throttled now and then, so a small share is normal.
      - alert: ProvisionerThrottled
        expr: |
          sum by (namespace, job, action) (rate(provisioner_aws_throttles_total{job="provisioner"}[5m]))
          / sum by (namespace, job, action) (rate(provisioner_aws_calls_total{job="provisioner"}[5m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: AWS throttles over a tenth of the {{ $labels.action }} calls of {{ $labels.job }}.
          description: Another client is using up the account's quota, or --aws-rate is above it.
          runbook_url: docs/aws.md#rates

      - alert: ProvisionerUnresolvedVolumes
        expr: max by (namespace, job) (provisioner_journal_unresolved_entries{job="provisioner"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} has kept storage that may have no PV."
          description: List it with the orphans command, deal with it, and dismiss the entry.
          runbook_url: docs/journal.md#unresolved-entries

# For `promtool test rules`. Samples are a minute apart.
rule_files: [../../../../deploy/chart/files/alerts.yaml]
tests:
  - name: a busy, healthy pair, and another job's troubles, fire nothing
    interval: 1m
    input_series:
      - {series: 'up{job="provisioner",pod="a"}', values: 1x60}
      - {series: 'up{job="provisioner",pod="b"}', values: 0x20 1x40}
      - {series: 'provisioner_leader{job="provisioner",pod="a",role="provision"}', values: 1x20 0x40}
      - {series: 'provisioner_leader{job="provisioner",pod="b",role="provision"}', values: 0x22 1x38}
      - {series: 'provisioner_lease_foreign_holder{job="provisioner",role="provision"}', values: 1x10 0x50}
      - {series: 'provisioner_oldest_pending_claim_age_seconds{job="provisioner",pod="a"}', values: 0+60x15 0x45}
      - {series: 'provisioner_oldest_pending_claim_age_seconds{job="provisioner",pod="b"}', values: 0+60x15 0x45}
      - {series: 'provisioner_oldest_pending_operation_age_seconds{job="provisioner",operation="delete"}', values: 0+60x15 0x45}
      - {series: 'provisioner_oldest_pending_operation_age_seconds{job="provisioner",operation="resize"}', values: 18000+60x60}
      - {series: 'provisioner_failures_total{job="provisioner",operation="attach",reason="backend"}', values: 1x5 4x55}
      - {series: 'provisioner_aws_calls_total{job="provisioner",action="CreateVolume"}', values: 0+300x60}
      - {series: 'provisioner_aws_throttles_total{job="provisioner",action="CreateVolume"}', values: 0+9x60}
      - {series: 'provisioner_aws_calls_total{job="provisioner",action="DeleteVolume"}', values: 5x60}
      - {series: 'provisioner_aws_throttles_total{job="provisioner",action="DeleteVolume"}', values: 5x60}
      - {series: 'provisioner_journal_unresolved_entries{job="provisioner"}', values: 0x60}
      - {series: 'provisioner_journal_unresolved_entries{job="other"}', values: 1x60}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 1h, exp_samples: []}

  - name: every replica fails, and then is gone
    interval: 1m
    input_series:
      - {series: 'up{job="provisioner",pod="a"}', values: 1x5 0x10 stale}
    alert_rule_test:
      - {alertname: ProvisionerDown, eval_time: 9m}
      - alertname: ProvisionerDown
        eval_time: 12m
        exp_alerts: &down
          - exp_labels: {severity: critical, job: provisioner}
            exp_annotations:
              summary: No replica of provisioner can be scraped.
              description: A replica that cannot start names the cause in the last line of its log.
              runbook_url: docs/troubleshooting.md#it-doesnt-start
      - {alertname: ProvisionerDown, eval_time: 30m, exp_alerts: *down}

  - name: one role has no leader, and another has a foreign one
    interval: 1m
    input_series:
      - {series: 'provisioner_leader{job="provisioner",role="attach"}', values: 0x20}
      - {series: 'provisioner_lease_foreign_holder{job="provisioner",role="attach"}', values: 0x20}
      - {series: 'provisioner_leader{job="provisioner",role="resize"}', values: 0x20}
      - {series: 'provisioner_lease_foreign_holder{job="provisioner",role="resize"}', values: 1x20}
    alert_rule_test:
      - alertname: ProvisionerHasNoLeader
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: provisioner, role: attach}
            exp_annotations:
              summary: No replica of provisioner leads the attach role.
              description: Their logs say why they cannot take the Lease.
              runbook_url: docs/troubleshooting.md#nothing-happens
      - alertname: ProvisionerLeaseHeldByAnother
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: provisioner, role: resize}
            exp_annotations:
              summary: Another controller holds the resize Lease of provisioner.
              description: The stock controller is probably still running. Stop one of the two.
              runbook_url: docs/switching.md#switch-over

  - name: a claim that both replicas see waiting is one alert
    interval: 1m
    input_series:
      - {series: 'provisioner_oldest_pending_claim_age_seconds{job="provisioner",pod="a"}', values: 0+60x30}
      - {series: 'provisioner_oldest_pending_claim_age_seconds{job="provisioner",pod="b"}', values: 0+60x30}
    alert_rule_test:
      - alertname: ProvisionerClaimStuck
        eval_time: 27m
        exp_alerts:
          - exp_labels: {severity: warning, job: provisioner}
            exp_annotations:
              summary: A claim has waited over 20 minutes for provisioner.
              description: The events of the Pending claims say why.
              runbook_url: docs/troubleshooting.md#warning-events

  - name: a detach that both replicas see waiting is one alert, and a resize or snapshot gets a day
    interval: 1m
    input_series:
      - {series: 'provisioner_oldest_pending_operation_age_seconds{job="provisioner",pod="a",operation="detach"}', values: 0+60x40}
      - {series: 'provisioner_oldest_pending_operation_age_seconds{job="provisioner",pod="b",operation="detach"}', values: 0+60x40}
      - {series: 'provisioner_oldest_pending_operation_age_seconds{job="provisioner",pod="a",operation="attach"}', values: 0x40}
      - {series: 'provisioner_oldest_pending_operation_age_seconds{job="provisioner",pod="a",operation="snapshot"}', values: 7200+60x40}
      - {series: 'provisioner_oldest_pending_operation_age_seconds{job="provisioner",pod="a",operation="resize"}', values: 84600+60x40}
    alert_rule_test:
      - {alertname: ProvisionerOperationStuck, eval_time: 25m}
      - alertname: ProvisionerOperationStuck
        eval_time: 27m
        exp_alerts:
          - &detach
            exp_labels: {severity: warning, job: provisioner, operation: detach}
            exp_annotations:
              summary: A volume has waited too long for provisioner to detach it.
              description: The leader's status command says which, and what it waits for.
              runbook_url: docs/troubleshooting.md#waiting-events
      - {alertname: ProvisionerOperationStuck, eval_time: 35m, exp_alerts: [*detach]}
      - eval_time: 37m
        alertname: ProvisionerOperationStuck
        exp_alerts:
          - *detach
          - exp_labels: {severity: warning, job: provisioner, operation: resize}
            exp_annotations:
              summary: A volume has waited too long for provisioner to resize it.
              description: The leader's status command says which, and what it waits for.
              runbook_url: docs/troubleshooting.md#waiting-events

  - name: one volume fails at the longest retry interval
    interval: 1m
    input_series:
      - {series: 'provisioner_failures_total{job="provisioner",operation="delete",reason="backend"}', values: 1x4 2x4 3x4 4x4 5x4}
    alert_rule_test:
      - alertname: ProvisionerOperationsFailing
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning, job: provisioner, operation: delete, reason: backend}
            exp_annotations:
              summary: provisioner keeps failing to delete (backend).
              description: The Warning events of claims, PVs, VolumeAttachments and snapshots say why.
              runbook_url: docs/troubleshooting.md#warning-events

  - name: a fifth of one action's calls are throttled
    interval: 1m
    input_series:
      - {series: 'provisioner_aws_calls_total{job="provisioner",action="CreateVolume"}', values: 0+100x20}
      - {series: 'provisioner_aws_throttles_total{job="provisioner",action="CreateVolume"}', values: 0+20x20}
      - {series: 'provisioner_aws_calls_total{job="provisioner",action="DescribeVolumes"}', values: 0+900x20}
      - {series: 'provisioner_aws_throttles_total{job="provisioner",action="DescribeVolumes"}', values: 0x20}
    alert_rule_test:
      - alertname: ProvisionerThrottled
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, job: provisioner, action: CreateVolume}
            exp_annotations:
              summary: AWS throttles over a tenth of the CreateVolume calls of provisioner.
              description: Another client is using up the account's quota, or --aws-rate is above it.
              runbook_url: docs/aws.md#rates

  - name: the leader has an unresolved entry, until it is dismissed
    interval: 1m
    input_series:
      - {series: 'provisioner_journal_unresolved_entries{job="provisioner",pod="a"}', values: 1x9 0x5}
      - {series: 'provisioner_journal_unresolved_entries{job="provisioner",pod="b"}', values: 0x15}
    alert_rule_test:
      - alertname: ProvisionerUnresolvedVolumes
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: provisioner}
            exp_annotations:
              summary: provisioner has kept storage that may have no PV.
              description: List it with the orphans command, deal with it, and dismiss the entry.
              runbook_url: docs/journal.md#unresolved-entries
      - {alertname: ProvisionerUnresolvedVolumes, eval_time: 11m}

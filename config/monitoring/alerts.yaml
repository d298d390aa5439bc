# Prometheus alert rules for Usher. docs/guides/monitoring.md says how to load them.
groups:
- name: usher-admission
  rules:
  - alert: UsherCertificateExpiring
    # With the default lifetimes, renewal has been failing for over a week by now.
    expr: min by (certificate) (usher_certificate_expiry_timestamp_seconds) - time() < 21 * 86400
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The {{ $labels.certificate }} certificate expires in {{ $value | humanizeDuration }}. Read the controllers' log for why it is not renewed.
  - alert: UsherCertificateAboutToExpire
    expr: min by (certificate) (usher_certificate_expiry_timestamp_seconds) - time() < 3 * 86400
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: Admission stops when the {{ $labels.certificate }} certificate expires. Check that the controllers run and may update the Secret usher-webhook-tls.
  - alert: UsherWebhookErrors
    expr: |
      sum by (webhook) (rate(usher_admission_requests_total{result="error"}[5m]))
        / sum by (webhook) (rate(usher_admission_requests_total[5m])) > 0.01
    for: 10m
    labels: {severity: critical}
    annotations:
      summary: The {{ $labels.webhook }} webhook cannot judge {{ $value | humanizePercentage }} of its reviews. Read the webhooks' log, and check that they reach the API server.
  - alert: UsherWebhookSlow
    expr: histogram_quantile(0.99, sum by (webhook, le) (rate(usher_admission_duration_seconds_bucket[5m]))) > 1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: One review in a hundred takes the {{ $labels.webhook }} webhook over 1 s, of 4 s allowed. Give the webhooks more CPU or replicas, or look for a costly new policy.
  - alert: UsherWebhookUnreachable
    # Usher cannot count the calls that never reach it, so this reads the API server's metrics.
    expr: sum by (name) (rate(apiserver_admission_webhook_rejection_count{name=~".*usher[.]dev", error_type="calling_webhook_error"}[5m])) > 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: The API server refuses writes because its calls to {{ $labels.name }} fail. Check the webhooks' pods, their Service, and the network in between.
  - alert: UsherWebhooksAbsent
    expr: absent(usher_admission_requests_total)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No replica of Usher's webhooks is being scraped. Check their pods, and then Prometheus' targets.
  - alert: UsherPolicyFailing
    expr: sum by (policy) (rate(usher_policy_failures_total[5m])) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Policy {{ $labels.policy }} cannot be evaluated on some requests. Correct the rule that its status.lastFailure names.

- name: usher-capacity
  rules:
  - alert: UsherBudgetNearlyFull
    expr: max by (budget, resource) (usher_budget_used / (usher_budget_limit > 0)) >= 0.9 <= 1
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Budget {{ $labels.budget }} has used {{ $value | humanizePercentage }} of its {{ $labels.resource }}. See what holds it (usher status -A) and end what is not needed, or raise the limit.
  - alert: UsherBudgetOverLimit
    expr: max by (budget, resource) (usher_budget_used - usher_budget_limit) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Budget {{ $labels.budget }} is above its limit on {{ $labels.resource }}, and nothing is evicted. End some of what holds it (usher status -A), or raise the limit.
  - alert: UsherBudgetHoursLow
    expr: max by (budget, resource) (usher_budget_hours_used / (usher_budget_hours_limit > 0)) >= 0.8 < 1
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Budget {{ $labels.budget }} has spent {{ $value | humanizePercentage }} of its hours of {{ $labels.resource }}. See what spends them (usher usage --by workload) and end what is not needed, or give it more.
  - alert: UsherBudgetHoursSpent
    expr: max by (budget, resource) (usher_budget_hours_used / (usher_budget_hours_limit > 0)) >= 1
    for: 1m
    labels: {severity: warning}
    annotations:
      summary: Budget {{ $labels.budget }} has spent its hours of {{ $labels.resource }}. Unless it only warns, new work is refused until its period ends or you give it more.
  - alert: UsherProxiesStuck
    # The metric itself waits for 15 minutes.
    expr: max by (provider) (usher_proxies_stuck) > 0
    for: 1m
    labels: {severity: warning}
    annotations:
      summary: '{{ $value }} proxies of provider {{ $labels.provider }} have been unready or deleting for over 15 minutes. usher status -A says what each waits for.'
  - alert: UsherProviderErrors
    expr: |
      sum by (provider) (rate(usher_provider_requests_total{result!~"success|not_found"}[15m]))
        / sum by (provider) (rate(usher_provider_requests_total[15m])) > 0.25
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Provider {{ $labels.provider }} fails {{ $value | humanizePercentage }} of Usher's calls. Check its credentials, its quota and the cloud's health.
  - alert: UsherProxiesChurning
    expr: sum by (provider) (increase(usher_proxy_replacements_total{reason=~"InstanceLost|Unhealthy"}[1h])) > 5
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: Instances of provider {{ $labels.provider }} keep vanishing or failing their probe, and are rebuilt at a cost. The Proxies' Events say which.
  - alert: UsherMemberClusterNotReady
    expr: max by (cluster) (usher_member_cluster_ready) == 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: Member cluster {{ $labels.cluster }} cannot be used. Its Ready condition says whether to mend the kubeconfig or the network.
  - alert: UsherWorksUnhealthy
    expr: max by (cluster) (usher_works{health="Unhealthy"}) > 0
    for: 1h
    labels: {severity: info}
    annotations:
      summary: Cluster {{ $labels.cluster }} has had unhealthy Works for an hour. usher status -A names the manifests.

- name: usher-controllers
  rules:
  - alert: UsherNoLeader
    # Leave this rule out if Usher runs with --leader-elect=false.
    expr: absent(leader_election_master_status{name="usher-controllers"} == 1)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No process runs Usher's controllers, so nothing is provisioned or renewed. Check their pods, and their access to the Lease usher-controllers.
  - alert: UsherEnforcementOff
    expr: usher_enforcement_off == 1
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: Usher's webhook configuration has been deleted, so no policy or budget holds. Upgrade or apply the installation to restore it.
  - alert: UsherPolicyNotRegistered
    expr: usher_registration_refused > 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: The cluster refuses a webhook for some policies, so they do not hold in full. Their Ready reason is RuleRefused, and its message says what to change.
  - alert: UsherPolicyNotPublished
    expr: max(usher_policies_unpublished) > 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: Edits to some policies have not reached the API server, which may still pass objects by the earlier rules. Check that the controllers run, and read the message of each Policy that is not Ready.
  - alert: UsherWebhooksWidened
    expr: usher_registration_widened > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The webhooks match more than some policies or budgets do, so an outage may refuse more. Their condition Widened says what.
  - alert: UsherPathNotRotated
    expr: usher_path_rotation_waiting == 1
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: The secret in the webhooks' path may be known, and cannot be replaced. Search the leader's log for "Waiting to rotate".
  - alert: UsherReconcileErrors
    expr: |
      sum by (controller) (rate(controller_runtime_reconcile_errors_total[10m]) and on (job, instance) usher_build_info)
        / sum by (controller) (rate(controller_runtime_reconcile_total[10m]) and on (job, instance) usher_build_info) > 0.25
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The {{ $labels.controller }} controller fails {{ $value | humanizePercentage }} of its reconciles. Search the controllers' log for "Reconciler error".

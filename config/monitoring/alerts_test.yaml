# Run with: promtool test rules config/monitoring/alerts_test.yaml
# Beside each series that must fire is one that must not.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
- name: certificates
  interval: 1m
  input_series:
  - {series: 'usher_certificate_expiry_timestamp_seconds{certificate="serving", instance="a"}', values: 174000x30}
  - {series: 'usher_certificate_expiry_timestamp_seconds{certificate="serving", instance="b"}', values: 7776000x30}
  - {series: 'usher_certificate_expiry_timestamp_seconds{certificate="ca", instance="a"}', values: 7776000x30}
  alert_rule_test:
  - {alertname: UsherCertificateExpiring, eval_time: 10m}
  - alertname: UsherCertificateExpiring
    eval_time: 20m
    exp_alerts:
    - exp_labels: {severity: warning, certificate: serving}
      exp_annotations: {summary: "The serving certificate expires in 2d 0h 0m 0s. Read the controllers' log for why it is not renewed."}
  - alertname: UsherCertificateAboutToExpire
    eval_time: 20m
    exp_alerts:
    - exp_labels: {severity: critical, certificate: serving}
      exp_annotations: {summary: Admission stops when the serving certificate expires. Check that the controllers run and may update the Secret usher-webhook-tls.}

- name: admission
  interval: 1m
  input_series:
  - {series: 'usher_admission_requests_total{webhook="validate", result="allowed"}', values: 0+90x30}
  - {series: 'usher_admission_requests_total{webhook="validate", result="error"}', values: 0+10x30}
  - {series: 'usher_admission_requests_total{webhook="mutate", result="denied"}', values: 0+1000x30}
  - {series: 'usher_admission_requests_total{webhook="mutate", result="error"}', values: 0+1x30}
  - {series: 'usher_admission_duration_seconds_bucket{webhook="validate", le="1"}', values: 0+90x30}
  - {series: 'usher_admission_duration_seconds_bucket{webhook="validate", le="2.5"}', values: 0+100x30}
  - {series: 'usher_admission_duration_seconds_bucket{webhook="validate", le="+Inf"}', values: 0+100x30}
  - {series: 'usher_admission_duration_seconds_bucket{webhook="mutate", le="1"}', values: 0+1000x30}
  - {series: 'usher_admission_duration_seconds_bucket{webhook="mutate", le="2.5"}', values: 0+1001x30}
  - {series: 'usher_admission_duration_seconds_bucket{webhook="mutate", le="+Inf"}', values: 0+1001x30}
  - {series: 'apiserver_admission_webhook_rejection_count{name="validate.usher.dev", error_type="calling_webhook_error"}', values: 0+1x30}
  - {series: 'apiserver_admission_webhook_rejection_count{name="mutate.usher.dev", error_type="no_error"}', values: 0+1x30}
  - {series: 'apiserver_admission_webhook_rejection_count{name="other.example.com", error_type="calling_webhook_error"}', values: 0+1x30}
  - {series: 'usher_policy_failures_total{policy="broken"}', values: 0+1x30}
  - {series: 'usher_policy_failures_total{policy="mended"}', values: 7x30}
  alert_rule_test:
  - alertname: UsherWebhookErrors
    eval_time: 20m
    exp_alerts:
    - exp_labels: {severity: critical, webhook: validate}
      exp_annotations: {summary: "The validate webhook cannot judge 10% of its reviews. Read the webhooks' log, and check that they reach the API server."}
  - alertname: UsherWebhookSlow
    eval_time: 20m
    exp_alerts:
    - exp_labels: {severity: warning, webhook: validate}
      exp_annotations: {summary: "One review in a hundred takes the validate webhook over 1 s, of 4 s allowed. Give the webhooks more CPU or replicas, or look for a costly new policy."}
  - alertname: UsherWebhookUnreachable
    eval_time: 20m
    exp_alerts:
    - exp_labels: {severity: critical, name: validate.usher.dev}
      exp_annotations: {summary: "The API server refuses writes because its calls to validate.usher.dev fail. Check the webhooks' pods, their Service, and the network in between."}
  - alertname: UsherPolicyFailing
    eval_time: 20m
    exp_alerts:
    - exp_labels: {severity: warning, policy: broken}
      exp_annotations: {summary: Policy broken cannot be evaluated on some requests. Correct the rule that its status.lastFailure names.}
  - {alertname: UsherWebhooksAbsent, eval_time: 20m}
  - alertname: UsherWebhooksAbsent
    eval_time: 45m
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations: {summary: "No replica of Usher's webhooks is being scraped. Check their pods, and then Prometheus' targets."}

- name: budgets
  interval: 1m
  input_series:
  - {series: 'usher_budget_used{budget="tight", resource="cpu"}', values: 90x30}
  - {series: 'usher_budget_limit{budget="tight", resource="cpu"}', values: 100x30}
  - {series: 'usher_budget_used{budget="roomy", resource="cpu"}', values: 89x30}
  - {series: 'usher_budget_limit{budget="roomy", resource="cpu"}', values: 100x30}
  - {series: 'usher_budget_used{budget="closed", resource="cpu"}', values: 0x30}
  - {series: 'usher_budget_limit{budget="closed", resource="cpu"}', values: 0x30}
  - {series: 'usher_budget_used{budget="lowered", resource="cpu"}', values: 3x30}
  - {series: 'usher_budget_limit{budget="lowered", resource="cpu"}', values: 2x30}
  alert_rule_test:
  - alertname: UsherBudgetNearlyFull
    eval_time: 20m
    exp_alerts:
    - exp_labels: {severity: warning, budget: tight, resource: cpu}
      exp_annotations: {summary: "Budget tight has used 90% of its cpu. See what holds it (usher status -A) and end what is not needed, or raise the limit."}
  - alertname: UsherBudgetOverLimit
    eval_time: 20m
    exp_alerts:
    - exp_labels: {severity: warning, budget: lowered, resource: cpu}
      exp_annotations: {summary: "Budget lowered is above its limit on cpu, and nothing is evicted. End some of what holds it (usher status -A), or raise the limit."}

- name: hours, with a new period after 20 minutes
  interval: 1m
  input_series:
  - {series: 'usher_budget_hours_used{budget="roomy", resource="cpu"}', values: 79x30}
  - {series: 'usher_budget_hours_limit{budget="roomy", resource="cpu"}', values: 100x30}
  - {series: 'usher_budget_hours_used{budget="low", resource="cpu"}', values: 80x20 0x9}
  - {series: 'usher_budget_hours_limit{budget="low", resource="cpu"}', values: 100x30}
  - {series: 'usher_budget_hours_used{budget="spent", resource="cpu"}', values: 100x20 0x9}
  - {series: 'usher_budget_hours_limit{budget="spent", resource="cpu"}', values: 100x30}
  - {series: 'usher_budget_hours_used{budget="closed", resource="cpu"}', values: 0x30}
  - {series: 'usher_budget_hours_limit{budget="closed", resource="cpu"}', values: 0x30}
  alert_rule_test:
  - alertname: UsherBudgetHoursLow
    eval_time: 20m
    exp_alerts:
    - exp_labels: {severity: warning, budget: low, resource: cpu}
      exp_annotations: {summary: "Budget low has spent 80% of its hours of cpu. See what spends them (usher usage --by workload) and end what is not needed, or give it more."}
  - alertname: UsherBudgetHoursSpent
    eval_time: 20m
    exp_alerts:
    - exp_labels: {severity: warning, budget: spent, resource: cpu}
      exp_annotations: {summary: "Budget spent has spent its hours of cpu. Unless it only warns, new work is refused until its period ends or you give it more."}
  - {alertname: UsherBudgetHoursLow, eval_time: 25m}
  - {alertname: UsherBudgetHoursSpent, eval_time: 25m}

- name: proxies
  interval: 1m
  input_series:
  - {series: 'usher_proxies_stuck{provider="bad"}', values: 2x30}
  - {series: 'usher_proxies_stuck{provider="good"}', values: 0x30}
  - {series: 'usher_provider_requests_total{provider="bad", result="success"}', values: 0+5x30}
  - {series: 'usher_provider_requests_total{provider="bad", result="unauthorized"}', values: 0+5x30}
  - {series: 'usher_provider_requests_total{provider="good", result="not_found"}', values: 0+9x30}
  - {series: 'usher_provider_requests_total{provider="good", result="error"}', values: 0+1x30}
  - {series: 'usher_proxy_replacements_total{provider="bad", reason="InstanceLost"}', values: 0+1x30}
  - {series: 'usher_proxy_replacements_total{provider="good", reason="SpecChanged"}', values: 0+1x30}
  alert_rule_test:
  - alertname: UsherProxiesStuck
    eval_time: 20m
    exp_alerts:
    - exp_labels: {severity: warning, provider: bad}
      exp_annotations: {summary: 2 proxies of provider bad have been unready or deleting for over 15 minutes. usher status -A says what each waits for.}
  - alertname: UsherProviderErrors
    eval_time: 20m
    exp_alerts:
    - exp_labels: {severity: warning, provider: bad}
      exp_annotations: {summary: "Provider bad fails 50% of Usher's calls. Check its credentials, its quota and the cloud's health."}
  - alertname: UsherProxiesChurning
    eval_time: 20m
    exp_alerts:
    - exp_labels: {severity: warning, provider: bad}
      exp_annotations: {summary: "Instances of provider bad keep vanishing or failing their probe, and are rebuilt at a cost. The Proxies' Events say which."}

- name: member clusters
  interval: 1m
  input_series:
  - {series: 'usher_member_cluster_ready{cluster="east"}', values: 0x70}
  - {series: 'usher_member_cluster_ready{cluster="west"}', values: 1x70}
  - {series: 'usher_works{cluster="east", health="Unknown"}', values: 3x70}
  - {series: 'usher_works{cluster="west", health="Unhealthy"}', values: 1x70}
  alert_rule_test:
  - alertname: UsherMemberClusterNotReady
    eval_time: 10m
    exp_alerts:
    - exp_labels: {severity: warning, cluster: east}
      exp_annotations: {summary: Member cluster east cannot be used. Its Ready condition says whether to mend the kubeconfig or the network.}
  - alertname: UsherWorksUnhealthy
    eval_time: 65m
    exp_alerts:
    - exp_labels: {severity: info, cluster: west}
      exp_annotations: {summary: Cluster west has had unhealthy Works for an hour. usher status -A names the manifests.}

- name: controllers
  interval: 1m
  input_series:
  - {series: 'usher_build_info{job="usher", instance="a"}', values: 1x30}
  - {series: 'leader_election_master_status{name="usher-controllers"}', values: 1x10 0x20}
  - {series: 'controller_runtime_reconcile_total{job="usher", instance="a", controller="proxy"}', values: 0+10x30}
  - {series: 'controller_runtime_reconcile_errors_total{job="usher", instance="a", controller="proxy"}', values: 0+5x30}
  - {series: 'controller_runtime_reconcile_total{job="other", instance="b", controller="theirs"}', values: 0+10x30}
  - {series: 'controller_runtime_reconcile_errors_total{job="other", instance="b", controller="theirs"}', values: 0+10x30}
  alert_rule_test:
  - {alertname: UsherNoLeader, eval_time: 10m}
  - alertname: UsherNoLeader
    eval_time: 20m
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations: {summary: "No process runs Usher's controllers, so nothing is provisioned or renewed. Check their pods, and their access to the Lease usher-controllers."}
  - alertname: UsherReconcileErrors
    eval_time: 20m
    exp_alerts:
    - exp_labels: {severity: warning, controller: proxy}
      exp_annotations: {summary: 'The proxy controller fails 50% of its reconciles. Search the controllers'' log for "Reconciler error".'}

- name: a deleted webhook configuration
  interval: 1m
  input_series:
  - {series: 'usher_enforcement_off{instance="leader"}', values: 0 0 1x5}
  alert_rule_test:
  - {alertname: UsherEnforcementOff, eval_time: 1m}
  - alertname: UsherEnforcementOff
    eval_time: 5m
    exp_alerts:
    - exp_labels: {severity: critical, instance: leader}
      exp_annotations: {summary: "Usher's webhook configuration has been deleted, so no policy or budget holds. Upgrade or apply the installation to restore it."}

- name: an edit that is published at once, and one that is not
  interval: 1m
  input_series:
  - {series: 'usher_policies_unpublished{instance="a"}', values: 0 1 0 0 1x20}
  - {series: 'usher_policies_unpublished{instance="b"}', values: 0 1 0 0 1x20}
  alert_rule_test:
  - {alertname: UsherPolicyNotPublished, eval_time: 7m}
  - alertname: UsherPolicyNotPublished
    eval_time: 10m
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations: {summary: "Edits to some policies have not reached the API server, which may still pass objects by the earlier rules. Check that the controllers run, and read the message of each Policy that is not Ready."}

- name: a registration that is not exact, and a rotation that waits
  interval: 1m
  input_series:
  - {series: 'usher_registration_refused{instance="leader"}', values: 0 0 2x40}
  - {series: 'usher_registration_widened{instance="leader"}', values: 0 0 70x40}
  - {series: 'usher_path_rotation_waiting{instance="leader"}', values: 1 0 1x40}
  alert_rule_test:
  - {alertname: UsherPolicyNotRegistered, eval_time: 3m}
  - {alertname: UsherWebhooksWidened, eval_time: 10m}
  - {alertname: UsherPathNotRotated, eval_time: 31m}
  - alertname: UsherPolicyNotRegistered
    eval_time: 40m
    exp_alerts:
    - exp_labels: {severity: critical, instance: leader}
      exp_annotations: {summary: "The cluster refuses a webhook for some policies, so they do not hold in full. Their Ready reason is RuleRefused, and its message says what to change."}
  - alertname: UsherWebhooksWidened
    eval_time: 40m
    exp_alerts:
    - exp_labels: {severity: warning, instance: leader}
      exp_annotations: {summary: "The webhooks match more than some policies or budgets do, so an outage may refuse more. Their condition Widened says what."}
  - alertname: UsherPathNotRotated
    eval_time: 40m
    exp_alerts:
    - exp_labels: {severity: warning, instance: leader}
      exp_annotations: {summary: "The secret in the webhooks' path may be known, and cannot be replaced. Search the leader's log for \"Waiting to rotate\"."}

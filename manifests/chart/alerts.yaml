# Prometheus rules, installed by monitoring.alerts.
webhook:
  - alert: AksKarpenterWebhookDown
    expr: absent(aks_karpenter_webhook_certificate_expiry_timestamp_seconds)
    for: 15m
    labels: { severity: warning }
    annotations:
      summary: No webhook replica is up. Writes go through unstamped.
  - alert: AksKarpenterWebhookErrors
    expr: sum(increase(aks_karpenter_webhook_reviews_total{result="error"}[15m])) > 0
    labels: { severity: warning }
    annotations:
      summary: The webhook admitted writes unchanged after an internal error. Read its log.
  - alert: AksKarpenterWebhookCertificateExpiring
    expr: min(aks_karpenter_webhook_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
    for: 1h
    labels: { severity: warning }
    annotations:
      summary: The webhook's certificate expires within a week and has not been renewed.
controller:
  - alert: AksKarpenterNoLeader
    expr: absent(leader_election_master_status{name="aks-karpenter-controller"} == 1)
    for: 5m
    labels: { severity: critical }
    annotations:
      summary: No controller is acting, so no node is launched, replaced or removed.
  - alert: AksKarpenterStandingDown
    expr: max(aks_karpenter_standing_down) == 1
    for: 5m
    labels: { severity: critical }
    annotations:
      summary: The controller sees another Karpenter and does nothing. Its log names the sign.
  - alert: AksKarpenterRollHalted
    expr: max by (nodepool) (aks_karpenter_nodepools_roll_halted) == 1
    for: 10m
    labels: { severity: warning }
    annotations:
      summary: A pool has stopped replacing its drifted nodes. Its RollHalted condition says why.
  - alert: AksKarpenterLaunchesFailing
    expr: sum(increase(karpenter_nodeclaims_disrupted_total{reason=~"launch_timeout|registration_timeout"}[30m])) > 1
    labels: { severity: warning }
    annotations:
      summary: Claims are timing out before they become nodes. Their events say why.

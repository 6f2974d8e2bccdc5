# An example to merge into your Alertmanager's configuration. Give the receivers your own integrations.
route:
  receiver: tickets
  routes:
    - matchers: ['alertname=~"NodeAgent.*"']
      group_by: [alertname, reason]
      routes:
        - matchers: ['severity="critical"']
          receiver: pager
        - matchers: ['impact="critical"']
          receiver: pager
        - matchers: ['severity="info"']
          receiver: nobody

inhibit_rules:
  # The alert for many nodes names them, so theirs need not page too.
  - source_matchers: ['alertname="NodeAgentManyNodesCritical"']
    target_matchers: ['alertname=~"NodeAgent(Node|Recurring)Fault"', 'impact="critical"']
  # The nodes that are left also lose what ran on the silent ones.
  - source_matchers: ['alertname="NodeAgentManyNodesSilent"']
    target_matchers: ['alertname=~"NodeAgent(ControlPlaneFault|APIServerBackendDown)"']

receivers:
  - name: pager
  - name: tickets
  - name: nobody

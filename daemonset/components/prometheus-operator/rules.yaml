# Generated from monitoring/alerts.yaml by `make generate`. Do not edit.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: nodeagent
  labels:
    app.kubernetes.io/name: nodeagent
spec:
  groups:
    - name: nodeagent
      interval: 30s
      rules:
        # Warnings (1) and critical findings (2) that stood for most of the last two minutes, which rides out a lost
        # scrape or a lucky probe. A node that has just booted is still setting its network up. Scrapes are counted on
        # another series, because a finding whose scope depends on the facts has a series only while it has that scope.
        - record: node_reason:nodeagent_finding:severity
          expr: |
            group by (node, reason, scope) (
              sum_over_time(nodeagent_finding[2m])
              > ignoring (reason, scope) group_left () count_over_time(nodeagent_last_run_timestamp_seconds[2m]) / 2
            )
            * on (node, reason) group_left ()
            (max by (node, reason) (max_over_time(nodeagent_finding_severity[2m])) > 0)
            unless on (node)
            last_over_time(nodeagent_last_run_timestamp_seconds[2m])
              - last_over_time(nodeagent_node_boot_time_seconds[2m]) < 5 * 60

        # A log line keeps its finding up for ten minutes after the fault has gone. These have evidence from the last
        # three minutes, or have kept coming back for twenty, or are events that happen only once.
        - record: node_reason:nodeagent_ongoing_finding:severity
          expr: |
            node_reason:nodeagent_finding:severity
            and on (node, reason) (
              max by (node, reason) (max_over_time(nodeagent_finding_last_seen_timestamp_seconds[2m]))
                - on (node) group_left () max by (node) (max_over_time(nodeagent_last_run_timestamp_seconds[2m]))
                > -3 * 60
              or
              last_over_time(nodeagent_finding_last_seen_timestamp_seconds[2m])
                - last_over_time(nodeagent_finding_since_timestamp_seconds[2m]) > 20 * 60
              or
              node_reason:nodeagent_finding:severity{reason=~"ClusterStateRolledBack|EndpointsRecreated"}
            )

        # Causes, never their symptoms. One whose own evidence is old counts while only a symptom goes on.
        - record: node_reason:nodeagent_cause:severity
          expr: |
            (
              node_reason:nodeagent_ongoing_finding:severity
              and on (node, reason) avg_over_time(nodeagent_finding_is_cause[2m]) >= 0.5
            )
            or on (node)
            (
              node_reason:nodeagent_finding:severity
              and on (node, reason) avg_over_time(nodeagent_finding_is_cause[2m]) >= 0.5
              and on (node) node_reason:nodeagent_ongoing_finding:severity
            )

        # Nodes that nobody is watching, and why. Only kube-state-metrics can tell a node with no agent from a node
        # that was removed; without it, no node is "missing".
        - record: node_why:nodeagent_unwatched:group
          expr: |
            label_replace(
              group by (node) (up{job="nodeagent"})
              unless on (node) changes(nodeagent_last_run_timestamp_seconds[2m]) > 0,
              "why", "silent", "", "")
            or on (node)
            label_replace(
              group by (node) (avg_over_time(nodeagent_status{status="unknown"}[2m]) > 0.5),
              "why", "blind", "", "")
            or on (node)
            label_replace(
              group by (node) (kube_node_info{os_image!~"Windows.*"}) unless on (node) up{job="nodeagent"},
              "why", "missing", "", "")

        - record: :nodeagent_nodes:count
          expr: |
            count(group by (node) (up{job="nodeagent"} or node_why:nodeagent_unwatched:group))

        # The fewest nodes that make "most nodes": over half, and at least two.
        - record: :nodeagent_most_nodes:count
          expr: |
            clamp_min(floor(:nodeagent_nodes:count / 2) + 1, 2)

        - record: node:nodeagent_reaches_api:group
          expr: |
            group by (node) (avg_over_time(nodeagent_probe_success{probe=~"api_server|service_vip"}[2m]) > 0.5)

        # An API that most nodes reach is not down, so the few that cannot are the fault. No single agent can know that.
        - record: node_reason:nodeagent_cut_off_from_api:severity
          expr: |
            node_reason:nodeagent_cause:severity{reason="APIServerUnreachable"} == 2
            unless on (node) node:nodeagent_reaches_api:group
            and on () count(node:nodeagent_reaches_api:group) >= scalar(:nodeagent_most_nodes:count)

        - record: node:nodeagent_own_critical_cause:group
          expr: |
            group by (node) (
              node_reason:nodeagent_cause:severity{scope="node"} == 2 or node_reason:nodeagent_cut_off_from_api:severity
            )

        - record: reason:nodeagent_widespread_cause:count
          expr: |
            count by (reason, scope) (node_reason:nodeagent_cause:severity{reason!="APIServerBackendDown"})
            >= scalar(:nodeagent_most_nodes:count)

        - alert: NodeAgentNodeFault
          expr: |
            node_reason:nodeagent_cause:severity{scope="node"}
            unless on (reason) reason:nodeagent_widespread_cause:count
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.node }} has a network fault: {{ $labels.reason }}"
            description: >-
              On {{ $labels.node }}, {{ $labels.reason }}
              {{ if ge $value 2.0 }}is making traffic or new pods fail{{ else }}is a risk or a partial loss{{ end }}.
              Run `curl localhost:9068/diagnose` on that node for the evidence and the fix.
            runbook: nodeagent explain {{ $labels.reason }}

        # Critical, where the finding is critical on most nodes.
        - alert: NodeAgentClusterFault
          expr: |
            reason:nodeagent_widespread_cause:count
            and on (reason)
            count by (reason) (node_reason:nodeagent_cause:severity == 2) >= scalar(:nodeagent_most_nodes:count)
          for: 5m
          labels:
            severity: critical
          annotations: &cluster-fault
            summary: "Most nodes report {{ $labels.reason }}"
            description: >-
              {{ $value }} nodes report {{ $labels.reason }}, so look for what they share: the control plane, an upgrade
              or a change of configuration. `nodeagent fleet` lists them.
            nodes: &nodes-with-cause >-
              {{ range $i, $s := printf "node_reason:nodeagent_cause:severity{reason=%q}" $labels.reason | query
              | sortByLabel "node" }}{{ if lt $i 5 }}{{ if $i }}, {{ end }}{{ $s.Labels.node }}{{ else if eq $i 5 }}
              and more{{ end }}{{ end }}
            runbook: nodeagent explain {{ $labels.reason }}

        - alert: NodeAgentClusterFault
          expr: |
            reason:nodeagent_widespread_cause:count
            unless on (reason)
            count by (reason) (node_reason:nodeagent_cause:severity == 2) >= scalar(:nodeagent_most_nodes:count)
          for: 5m
          labels:
            severity: warning
          annotations: *cluster-fault

        # It gives way to NodeAgentClusterFault. Once it fires it waits for that one, so that there is no gap between them.
        - alert: NodeAgentManyNodesCritical
          expr: |
            count(node:nodeagent_own_critical_cause:group) >= 3 >= scalar(:nodeagent_nodes:count) / 10
            unless on () (
              reason:nodeagent_widespread_cause:count
              unless on () ALERTS{alertname="NodeAgentManyNodesCritical", alertstate="firing"}
            )
            unless on () ALERTS{alertname="NodeAgentClusterFault", alertstate="firing"}
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: "{{ $value }} nodes have a critical network fault"
            description: >-
              Traffic or new pods are failing on {{ $value }} nodes, a tenth of the cluster or more. `nodeagent fleet`
              groups them by cause. Look for what they share: a zone, a machine pool or a rollout.
            nodes: >-
              {{ range $i, $s := query "node:nodeagent_own_critical_cause:group" | sortByLabel "node" }}{{ if lt $i 5
              }}{{ if $i }}, {{ end }}{{ $s.Labels.node }}{{ else if eq $i 5 }} and more{{ end }}{{ end }}
            runbook: nodeagent explain NodeAgentManyNodesCritical

        - alert: NodeAgentControlPlaneFault
          expr: |
            count by (reason, scope) (
              node_reason:nodeagent_cause:severity{scope="control-plane", reason!="APIServerBackendDown"}
            )
            unless on (reason) reason:nodeagent_widespread_cause:count
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: >-
              {{ if printf "node_reason:nodeagent_cut_off_from_api:severity{reason=%q}" $labels.reason | query }}Some nodes
              are cut off from an API that is up{{ else }}Some nodes see a fault in the control plane{{ end }}:
              {{ $labels.reason }}
            description: >-
              {{ $value }} node(s) report {{ $labels.reason }}.
              {{ if printf "node_reason:nodeagent_cut_off_from_api:severity{reason=%q}" $labels.reason | query }}Most nodes
              reach the API, so the fault is on these nodes or on their way to it. {{ end }}Run
              `curl localhost:9068/diagnose` on one of them for the evidence.
            nodes: *nodes-with-cause
            runbook: nodeagent explain {{ $labels.reason }}

        # In a rolling restart some API server is down for a long time, but no one of them is.
        - alert: NodeAgentAPIServerBackendDown
          expr: |
            count by (target, reason) (
              group by (node, target) (avg_over_time(nodeagent_probe_success{probe="api_server"}[2m]) < 0.5)
              * on (node) group_left (reason)
              node_reason:nodeagent_cause:severity{reason="APIServerBackendDown"}
            )
          for: 20m
          labels:
            severity: warning
          annotations:
            summary: "The API server at {{ $labels.target }} does not answer: {{ $labels.reason }}"
            description: >-
              {{ $value }} node(s) get no answer from {{ $labels.target }}, though other API servers answer. Some
              connections to the service VIP will fail.
            nodes: *nodes-with-cause
            runbook: nodeagent explain {{ $labels.reason }}

        - alert: NodeAgentUnwatchedNode
          expr: |
            node_why:nodeagent_unwatched:group
            unless on (why) count by (why) (node_why:nodeagent_unwatched:group) >= scalar(:nodeagent_most_nodes:count)
            unless on () absent(up{job="nodeagent"})
          for: 20m
          labels:
            severity: warning
          annotations:
            summary: "The agent on {{ $labels.node }} is {{ $labels.why }}"
            description: >-
              A network fault on {{ $labels.node }} would raise no alert.
              {{ if eq $labels.why "silent" }}Prometheus gets no fresh result from the agent: the node is down or cut
              off, or the agent is.{{ else if eq $labels.why "blind" }}The agent cannot run an essential check:
              `curl localhost:9068/diagnose` on that node says which, and how to let it.{{ else }}The Node exists, but
              Prometheus has no target for it.{{ end }}

        - alert: NodeAgentUnwatchedCluster
          expr: |
            count by (why) (node_why:nodeagent_unwatched:group) >= scalar(:nodeagent_most_nodes:count)
            or on (why)
            label_replace(group(absent(up{job="nodeagent"})), "why", "missing", "", "")
          for: 20m
          labels:
            severity: warning
          annotations:
            summary: "Most nodes' agents are {{ $labels.why }}"
            description: >-
              A network fault on most nodes would raise no alert. `nodeagent fleet` asks the agents without Prometheus,
              which tells a fault in scraping from one in the agents.

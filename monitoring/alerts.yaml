# Prometheus rules for nodeagent. After an edit, run `make generate`.
# Targets need the labels job="nodeagent" and node, and a scrape every 30 s or sooner.
groups:
  - name: nodeagent
    interval: 30s
    rules:
      # Where you publish docs/runbooks.md. Each alert's runbook_url leads there, and is empty while this is.
      # It stays the first rule, because sites patch it by its place.
      - record: :nodeagent_runbooks:info
        expr: vector(1)
        labels:
          url: ""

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

      # The same for the canary's outside targets.
      - record: node_reason:nodeagent_cut_off_from_outside:severity
        expr: |
          2 * group by (node, reason) (node_reason:nodeagent_cause:severity{reason="OutsideUnreachable"})
          and on () count(avg_over_time(nodeagent_probe_success{probe="pod_outside"}[2m]) > 0.5)
            >= scalar(:nodeagent_most_nodes:count)

      # What the alerts go by. A cause that has stood for five minutes (11 evaluations) has not ended just because its
      # check is blind, nor because its agent is silent, until that silence has an alert of its own.
      - record: node_reason:nodeagent_standing_cause:severity
        expr: |
          label_replace(
            node_reason:nodeagent_cut_off_from_api:severity or node_reason:nodeagent_cut_off_from_outside:severity,
            "scope", "node", "", "")
          or on (node, reason) node_reason:nodeagent_cause:severity
          or on (node, reason) (
            node_reason:nodeagent_standing_cause:severity
            and count_over_time(node_reason:nodeagent_standing_cause:severity[6m]) >= 11
            and (
              node_reason:nodeagent_standing_cause:severity
              and on (node, reason) max_over_time(nodeagent_finding_unseen[2m])
              or
              node_reason:nodeagent_standing_cause:severity
              and on (node) (
                max_over_time(nodeagent_status{status="unknown"}[2m]) == 1
                or min_over_time(up{job="nodeagent"}[2m]) == 0
                and on (node) count_over_time(nodeagent_last_run_timestamp_seconds[22m])
              )
            )
          )

      - record: node:nodeagent_own_critical_cause:group
        expr: |
          group by (node) (node_reason:nodeagent_standing_cause:severity{scope="node"} == 2)

      # A split marks both of its sides, however small they are, and is one fault.
      - record: reason:nodeagent_widespread_cause:count
        expr: |
          count by (reason, scope) (node_reason:nodeagent_standing_cause:severity{reason!="APIServerBackendDown"})
          >= scalar(:nodeagent_most_nodes:count)
          or count by (reason, scope) (node_reason:nodeagent_standing_cause:severity{reason="PeerTunnelDown"}) >= 2

      - record: reason:nodeagent_widespread_critical_cause:count
        expr: |
          reason:nodeagent_widespread_cause:count
          and on (reason)
          count by (reason) (node_reason:nodeagent_standing_cause:severity == 2) >= scalar(:nodeagent_most_nodes:count)

      # An alert for the cluster takes the place of a node's only if it is as grave.
      - record: node_reason:nodeagent_node_fault:severity
        expr: |
          (
            node_reason:nodeagent_standing_cause:severity{scope="node"} == 2
            unless on (reason) reason:nodeagent_widespread_critical_cause:count
          )
          or
          (
            node_reason:nodeagent_standing_cause:severity{scope="node"}
            unless on (reason) reason:nodeagent_widespread_cause:count
          )

      # The wait of five minutes is counted here, since a change of the label `impact` would restart a `for`.
      - record: node_reason:nodeagent_lasting_node_fault:severity
        expr: |
          max_over_time(node_reason:nodeagent_node_fault:severity[6m])
          and node_reason:nodeagent_node_fault:severity
          and count_over_time(node_reason:nodeagent_node_fault:severity[6m]) >= 11

      - alert: NodeAgentNodeFault
        expr: |
          node_reason:nodeagent_lasting_node_fault:severity
        labels:
          severity: warning
          impact: &impact "{{ if ge $value 2.0 }}critical{{ else }}warning{{ end }}"
        annotations:
          summary: "{{ $labels.node }} has a network fault: {{ $labels.reason }}"
          description: >-
            On {{ $labels.node }}, {{ $labels.reason }}
            {{ if ge $value 2.0 }}is making traffic or new pods fail{{ else }}is a risk or a partial loss{{ end }}.
            {{ if eq $labels.reason "APIServerUnreachable" }}Most nodes reach the API, so the fault is on this node or
            on its way there. {{ end }}Run `nodeagent diagnose --node {{ $labels.node }}` for the evidence and the fix.
          without_api: &without-api >-
            If the API is down, run `ssh core@{{ or $labels.node "NODE" }} curl -s localhost:9068/diagnose`, or use the
            node's console.
          runbook: nodeagent explain {{ $labels.reason }}
          runbook_url: >-
            {{ with query ":nodeagent_runbooks:info{url!=''}" }}{{ label "url" (first .)
            }}#{{ toLower $labels.reason }}{{ end }}

      # Critical, where the finding is critical on most nodes.
      - alert: NodeAgentClusterFault
        expr: |
          reason:nodeagent_widespread_critical_cause:count
        for: 5m
        labels:
          severity: critical
        annotations: &cluster-fault
          summary: >-
            {{ if eq $labels.reason "PeerTunnelDown" }}Some nodes cannot reach each other:{{ else }}Most nodes
            report{{ end }} {{ $labels.reason }}
          description: >-
            {{ $value }} nodes report {{ $labels.reason }}, so look {{ if eq $labels.reason "PeerTunnelDown" }}at the
            network between them. `nodeagent fleet` shows the sides{{ else }}for what they share: the control plane, an
            upgrade or a change of configuration. `nodeagent fleet` lists them{{ end }}, and
            `nodeagent diagnose --node NAME` has the fix.
          nodes: &nodes-with-cause >-
            {{ range $i, $s := printf "node_reason:nodeagent_standing_cause:severity{reason=%q}" $labels.reason | query
            | sortByLabel "node" }}{{ if lt $i 5 }}{{ if $i }}, {{ end }}{{ $s.Labels.node }}{{ else if eq $i 5 }}
            and more{{ end }}{{ end }}
          without_api: *without-api
          runbook: nodeagent explain {{ $labels.reason }}
          runbook_url: >-
            {{ with query ":nodeagent_runbooks:info{url!=''}" }}{{ label "url" (first .)
            }}#{{ toLower $labels.reason }}{{ end }}

      - alert: NodeAgentClusterFault
        expr: |
          reason:nodeagent_widespread_cause:count unless reason:nodeagent_widespread_critical_cause:count
        for: 5m
        labels:
          severity: warning
        annotations: *cluster-fault

      # It gives way to a critical NodeAgentClusterFault. Once it fires it waits for that one, so that there is no gap.
      - alert: NodeAgentManyNodesCritical
        expr: |
          count(node:nodeagent_own_critical_cause:group) >= 3 >= scalar(:nodeagent_nodes:count) / 10
          unless on () (
            reason:nodeagent_widespread_critical_cause:count
            unless on () ALERTS{alertname="NodeAgentManyNodesCritical", alertstate="firing"}
          )
          unless on () ALERTS{alertname="NodeAgentClusterFault", severity="critical", alertstate="firing"}
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value }} nodes have a critical network fault"
          description: >-
            Traffic or new pods are failing on {{ $value }} nodes, a tenth of the cluster or more. `nodeagent fleet`
            groups them by cause, and `nodeagent diagnose --node NAME` has the fix. Look for what they share: a zone,
            a machine pool or a rollout.
          nodes: >-
            {{ range $i, $s := query "node:nodeagent_own_critical_cause:group" | sortByLabel "node" }}{{ if lt $i 5
            }}{{ if $i }}, {{ end }}{{ $s.Labels.node }}{{ else if eq $i 5 }} and more{{ end }}{{ end }}
          without_api: *without-api
          runbook: nodeagent explain NodeAgentManyNodesCritical
          runbook_url: >-
            {{ with query ":nodeagent_runbooks:info{url!=''}" }}{{ label "url" (first .)
            }}#nodeagentmanynodescritical{{ end }}

      - alert: NodeAgentControlPlaneFault
        expr: |
          count by (reason, scope) (
            node_reason:nodeagent_standing_cause:severity{scope="control-plane", reason!="APIServerBackendDown"}
          )
          unless on (reason) reason:nodeagent_widespread_cause:count
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Some nodes see a fault in the control plane: {{ $labels.reason }}"
          description: >-
            {{ $value }} node(s) report {{ $labels.reason }}. Run `nodeagent diagnose --node NAME` for one of them.
          nodes: *nodes-with-cause
          without_api: *without-api
          runbook: nodeagent explain {{ $labels.reason }}
          runbook_url: >-
            {{ with query ":nodeagent_runbooks:info{url!=''}" }}{{ label "url" (first .)
            }}#{{ toLower $labels.reason }}{{ end }}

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
            connections to the service VIP will fail. Run `nodeagent diagnose --node NAME` for one of them.
          nodes: *nodes-with-cause
          without_api: *without-api
          runbook: nodeagent explain {{ $labels.reason }}
          runbook_url: >-
            {{ with query ":nodeagent_runbooks:info{url!=''}" }}{{ label "url" (first .)
            }}#{{ toLower $labels.reason }}{{ end }}

      # Each moment at which a node has a cause of its own, with fresh evidence, that has no alert. While one API server
      # is down, an agent of an older release can fail a probe of the VIP by chance.
      - record: node:nodeagent_unalerted_fault:severity
        expr: |
          max by (node) (
            nodeagent_finding_severity > 0
            and on (node, reason) nodeagent_finding{scope="node"} == 1
            and on (node, reason) nodeagent_finding_is_cause == 1
            and on (node, reason)
              max by (node, reason) (nodeagent_finding_last_seen_timestamp_seconds)
              - on (node) group_left () max by (node) (nodeagent_last_run_timestamp_seconds) > -60
            unless on (node, reason) node_reason:nodeagent_lasting_node_fault:severity
            unless on (reason) ALERTS{alertname="NodeAgentClusterFault", alertstate="firing"}
            unless on (node, reason) (
              nodeagent_finding{reason="ServiceVIPUnreachable"}
              and on (node) nodeagent_finding{reason="APIServerBackendDown"} == 1
            )
          )
          unless on (node) nodeagent_last_run_timestamp_seconds - nodeagent_node_boot_time_seconds < 5 * 60

      # 30 evaluations are a quarter of an hour. It ends after as long without a fault.
      - record: node:nodeagent_recurring_fault:severity
        expr: |
          max_over_time(node:nodeagent_unalerted_fault:severity[60m])
          and count_over_time(node:nodeagent_unalerted_fault:severity[60m]) >= 30
          and count_over_time(node:nodeagent_unalerted_fault:severity[15m])
          unless on (node)
          max by (node) (
            max_over_time(node_reason:nodeagent_lasting_node_fault:severity[15m])
            or node_reason:nodeagent_standing_cause:severity
            and on (reason) ALERTS{alertname="NodeAgentClusterFault", alertstate="firing"}
          ) >= max_over_time(node:nodeagent_unalerted_fault:severity[60m])

      # The wait lets the nodes of one widespread fault come together in the next rule's one alert.
      - alert: NodeAgentRecurringFault
        expr: |
          node:nodeagent_recurring_fault:severity
          unless on () count(node:nodeagent_recurring_fault:severity) >= scalar(:nodeagent_most_nodes:count)
        for: 5m
        labels:
          severity: warning
          impact: *impact
        annotations:
          summary: "{{ $labels.node }} keeps having network faults"
          description: >-
            {{ $labels.node }} has been at fault for a quarter of the last hour, though no one cause lasted. Run
            `nodeagent history --node {{ $labels.node }}` for the incidents, and
            `nodeagent diagnose --node {{ $labels.node }} --at TIME` for the evidence of one.
          without_api: *without-api
          runbook: nodeagent explain NodeAgentRecurringFault
          runbook_url: >-
            {{ with query ":nodeagent_runbooks:info{url!=''}" }}{{ label "url" (first .)
            }}#nodeagentrecurringfault{{ end }}

      - alert: NodeAgentRecurringFault
        expr: |
          max(node:nodeagent_recurring_fault:severity)
          and count(node:nodeagent_recurring_fault:severity) >= scalar(:nodeagent_most_nodes:count)
        labels:
          severity: warning
          impact: *impact
          node: "" # none. Without this, promtool takes the rule for a copy of the one above
        annotations:
          summary: "Most nodes keep having network faults"
          description: >-
            Most nodes have been at fault for a quarter of the last hour, though no one cause lasted. Run
            `nodeagent history` for the incidents, and `nodeagent diagnose --node NAME --at TIME` for the evidence of one.
          without_api: *without-api
          runbook: nodeagent explain NodeAgentRecurringFault
          runbook_url: >-
            {{ with query ":nodeagent_runbooks:info{url!=''}" }}{{ label "url" (first .)
            }}#nodeagentrecurringfault{{ end }}

      # One alert for each kind of traffic, as a missing canary or permission is usually the whole cluster's.
      - record: node_traffic:nodeagent_not_tried:group
        expr: |
          group by (node, traffic) (max_over_time(nodeagent_not_tried[2m]) == 1)
          unless on (node) node_reason:nodeagent_standing_cause:severity == 2
          unless on (node) node_why:nodeagent_unwatched:group

      - alert: NodeAgentTrafficNotTried
        expr: |
          count by (traffic) (
            node_traffic:nodeagent_not_tried:group
            and count_over_time(node_traffic:nodeagent_not_tried:group[62m]) >= 120
          )
        labels:
          severity: info
        annotations:
          summary: "Not tried for an hour: {{ $labels.traffic }}"
          description: >-
            The status of {{ $value }} node(s) says nothing about {{ $labels.traffic }}. `nodeagent fleet` lists them,
            and `nodeagent diagnose --node NAME` says why.
          without_api: *without-api
          runbook: nodeagent explain NodeAgentTrafficNotTried
          runbook_url: >-
            {{ with query ":nodeagent_runbooks:info{url!=''}" }}{{ label "url" (first .)
            }}#nodeagenttrafficnottried{{ end }}

      # Nodes that stopped within three minutes of each other. One that was cordoned is being rebooted on purpose.
      - record: node:nodeagent_newly_silent:group
        expr: |
          group by (node) (node_why:nodeagent_unwatched:group{why="silent"})
          and on (node) changes(nodeagent_last_run_timestamp_seconds[5m]) > 0
          unless on (node) kube_node_spec_unschedulable == 1

      - record: node:nodeagent_silent_together:group
        expr: |
          node:nodeagent_newly_silent:group
          and on () count(node:nodeagent_newly_silent:group) >= 3 >= scalar(:nodeagent_nodes:count) / 10
          or
          (node:nodeagent_silent_together:group and on (node) node_why:nodeagent_unwatched:group{why="silent"})
          and on () count(
            node:nodeagent_silent_together:group and on (node) node_why:nodeagent_unwatched:group{why="silent"}
          ) >= 3

      - alert: NodeAgentManyNodesSilent
        expr: |
          count(node:nodeagent_silent_together:group)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value }} nodes stopped answering together"
          description: >-
            They are down, or cut off from Prometheus. `nodeagent fleet` asks them another way, and says what their
            peers see. Once they answer, `nodeagent diagnose --node NAME --at TIME` says what they saw.
          nodes: >-
            {{ range $i, $s := query "node:nodeagent_silent_together:group" | sortByLabel "node" }}{{ if lt $i 5
            }}{{ if $i }}, {{ end }}{{ $s.Labels.node }}{{ else if eq $i 5 }} and more{{ end }}{{ end }}
          without_api: *without-api
          runbook: nodeagent explain NodeAgentManyNodesSilent
          runbook_url: >-
            {{ with query ":nodeagent_runbooks:info{url!=''}" }}{{ label "url" (first .)
            }}#nodeagentmanynodessilent{{ end }}

      - record: node_why:nodeagent_unalerted_unwatched:group
        expr: |
          node_why:nodeagent_unwatched:group
          unless on (node) node:nodeagent_silent_together:group
          unless (node_why:nodeagent_unwatched:group{why="blind"} and on (node) node_reason:nodeagent_standing_cause:severity)

      - alert: NodeAgentUnwatchedNode
        expr: |
          node_why:nodeagent_unalerted_unwatched:group
          unless on (why)
          count by (why) (node_why:nodeagent_unalerted_unwatched:group) >= scalar(:nodeagent_most_nodes:count)
          unless on () absent(up{job="nodeagent"})
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: "The agent on {{ $labels.node }} is {{ $labels.why }}"
          description: >-
            A network fault on {{ $labels.node }} would raise no alert.
            {{ if eq $labels.why "silent" }}Prometheus gets no fresh result from the agent: the node is down or cut
            off, or the agent is. Try `nodeagent diagnose --node {{ $labels.node }}`.{{ else if eq $labels.why "blind" }}The agent cannot run an essential check:
            `nodeagent diagnose --node {{ $labels.node }}` says which, and how to let it.{{ else }}The Node exists, but
            Prometheus has no target for it.{{ end }}
          without_api: *without-api
          runbook: nodeagent explain NodeAgentUnwatchedNode
          runbook_url: >-
            {{ with query ":nodeagent_runbooks:info{url!=''}" }}{{ label "url" (first .)
            }}#nodeagentunwatchednode{{ end }}

      - alert: NodeAgentUnwatchedCluster
        expr: |
          count by (why) (node_why:nodeagent_unalerted_unwatched:group) >= scalar(:nodeagent_most_nodes:count)
          or on (why)
          label_replace(group(absent(up{job="nodeagent"})), "why", "missing", "", "")
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: "Most nodes' agents are {{ $labels.why }}"
          description: >-
            A network fault on most nodes would raise no alert. `nodeagent fleet` asks the agents without Prometheus,
            which tells a fault in scraping from one in the agents. `nodeagent diagnose --node NAME` says what one lacks.
          without_api: *without-api
          runbook: nodeagent explain NodeAgentUnwatchedCluster
          runbook_url: >-
            {{ with query ":nodeagent_runbooks:info{url!=''}" }}{{ label "url" (first .)
            }}#nodeagentunwatchedcluster{{ end }}

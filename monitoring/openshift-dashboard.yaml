# Generated from monitoring/dashboard.json by `make generate`. Do not edit.
apiVersion: v1
kind: ConfigMap
metadata:
  name: nodeagent-dashboard
  namespace: openshift-config-managed # the console looks nowhere else
  labels:
    app.kubernetes.io/name: nodeagent
    console.openshift.io/dashboard: "true"
data:
  nodeagent.json: |
    {
     "title": "nodeagent",
     "templating": {
      "list": [
       {
        "name": "node",
        "type": "query",
        "query": "label_values(up{job=\"nodeagent\"}, node)",
        "includeAll": true,
        "hide": 0
       }
      ]
     },
     "rows": [
      {
       "panels": [
        {
         "id": 1,
         "type": "singlestat",
         "title": "Critical",
         "span": 3,
         "targets": [
          {
           "refId": "A",
           "expr": "sum(nodeagent_status{status=\"critical\", node=~\"$node\"})"
          }
         ]
        },
        {
         "id": 2,
         "type": "singlestat",
         "title": "Warning",
         "span": 3,
         "targets": [
          {
           "refId": "A",
           "expr": "sum(nodeagent_status{status=\"warning\", node=~\"$node\"})"
          }
         ]
        },
        {
         "id": 3,
         "type": "singlestat",
         "title": "Unknown",
         "span": 3,
         "targets": [
          {
           "refId": "A",
           "expr": "sum(nodeagent_status{status=\"unknown\", node=~\"$node\"})"
          }
         ]
        },
        {
         "id": 4,
         "type": "singlestat",
         "title": "OK",
         "span": 3,
         "targets": [
          {
           "refId": "A",
           "expr": "sum(nodeagent_status{status=\"ok\", node=~\"$node\"})"
          }
         ]
        },
        {
         "id": 5,
         "type": "singlestat",
         "title": "Silent",
         "span": 3,
         "targets": [
          {
           "refId": "A",
           "expr": "sum(1 - up{job=\"nodeagent\", node=~\"$node\"})"
          }
         ]
        }
       ]
      },
      {
       "panels": [
        {
         "id": 17,
         "type": "singlestat",
         "title": "At fault themselves",
         "span": 3,
         "targets": [
          {
           "refId": "A",
           "expr": "count(group by (node) (nodeagent_node_status{status=~\"warning|critical\", node=~\"$node\"} == 1 or (max by (node) (nodeagent_probe_success{probe=~\"api_server|service_vip\", node=~\"$node\"}) == 0 and on () sum(max by (node) (nodeagent_probe_success{probe=~\"api_server|service_vip\"})) >= 2 > scalar(count(up{job=\"nodeagent\"})) / 2))) or vector(0)"
          }
         ]
        },
        {
         "id": 18,
         "type": "singlestat",
         "title": "Cut off from the API",
         "span": 3,
         "targets": [
          {
           "refId": "A",
           "expr": "count(max by (node) (nodeagent_probe_success{probe=~\"api_server|service_vip\", node=~\"$node\"}) == 0 and on () sum(max by (node) (nodeagent_probe_success{probe=~\"api_server|service_vip\"})) >= 2 > scalar(count(up{job=\"nodeagent\"})) / 2) or vector(0)"
          }
         ]
        },
        {
         "id": 19,
         "type": "singlestat",
         "title": "Pods cut off",
         "span": 3,
         "targets": [
          {
           "refId": "A",
           "expr": "count(group by (node) (nodeagent_finding_severity{reason=~\"PodCannotReachVIP|ClusterDNSUnreachable\", node=~\"$node\"} > 0)) or vector(0)"
          }
         ]
        },
        {
         "id": 20,
         "type": "singlestat",
         "title": "Tunnels failing",
         "span": 3,
         "targets": [
          {
           "refId": "A",
           "expr": "count(group by (node) (nodeagent_probe_success{probe=~\"tunnel|tunnel_mtu|tunnel_tcp\", node=~\"$node\"} == 0 or nodeagent_finding{reason=\"PeerTunnelDown\", node=~\"$node\"} == 1)) or vector(0)"
          }
         ]
        },
        {
         "id": 21,
         "type": "singlestat",
         "title": "Pods not tried",
         "span": 3,
         "targets": [
          {
           "refId": "A",
           "expr": "count(nodeagent_node_info{node=~\"$node\"} unless on (node) nodeagent_probe_success{probe=\"pod_service_vip\"}) or vector(0)"
          }
         ]
        }
       ]
      },
      {
       "panels": [
        {
         "id": 6,
         "type": "table",
         "title": "Causes now (0 info, 1 warning, 2 critical)",
         "span": 7,
         "targets": [
          {
           "refId": "A",
           "expr": "label_join(max by (node, reason) (nodeagent_finding_severity{node=~\"$node\"} and nodeagent_finding_is_cause == 1), \"_row\", \" \", \"node\", \"reason\")"
          }
         ],
         "styles": [
          {
           "pattern": "node",
           "alias": "node",
           "type": "string"
          },
          {
           "pattern": "reason",
           "alias": "reason",
           "type": "string"
          },
          {
           "pattern": "Value #A",
           "alias": "severity",
           "type": "number",
           "decimals": 0
          }
         ]
        },
        {
         "id": 7,
         "type": "table",
         "title": "Checks that cannot run",
         "span": 5,
         "targets": [
          {
           "refId": "A",
           "expr": "label_join(group by (node, check) (nodeagent_check_status{status=\"unknown\", node=~\"$node\"} == 1), \"_row\", \" \", \"node\", \"check\")"
          }
         ],
         "styles": [
          {
           "pattern": "node",
           "alias": "node",
           "type": "string"
          },
          {
           "pattern": "check",
           "alias": "check",
           "type": "string"
          }
         ]
        }
       ]
      },
      {
       "panels": [
        {
         "id": 24,
         "type": "graph",
         "title": "Status of each node (0 ok, 1 unknown, 2 silent, 3 warning, 4 critical)",
         "span": 12,
         "targets": [
          {
           "refId": "A",
           "expr": "max by (node) (4 * max_over_time(nodeagent_status{status=\"critical\", node=~\"$node\"}[$__rate_interval]) or 3 * max_over_time(nodeagent_status{status=\"warning\", node=~\"$node\"}[$__rate_interval]) or 1 * max_over_time(nodeagent_status{status=\"unknown\", node=~\"$node\"}[$__rate_interval]) or 2 * (1 - min_over_time(up{job=\"nodeagent\", node=~\"$node\"}[$__rate_interval])))",
           "legendFormat": "{{node}}"
          }
         ],
         "stack": false,
         "legend": {
          "show": true
         },
         "yaxes": [
          {
           "format": "short"
          }
         ]
        }
       ]
      },
      {
       "panels": [
        {
         "id": 8,
         "type": "graph",
         "title": "Nodes with each finding",
         "span": 6,
         "targets": [
          {
           "refId": "A",
           "expr": "sum by (reason) (max_over_time(nodeagent_finding{node=~\"$node\"}[$__rate_interval])) > 0",
           "legendFormat": "{{reason}}"
          }
         ],
         "stack": true,
         "legend": {
          "show": true
         },
         "yaxes": [
          {
           "format": "none"
          }
         ]
        },
        {
         "id": 9,
         "type": "graph",
         "title": "Nodes with a failing probe",
         "span": 6,
         "targets": [
          {
           "refId": "A",
           "expr": "sum by (probe) (1 - min by (node, probe) (min_over_time(nodeagent_probe_success{node=~\"$node\"}[$__rate_interval])))",
           "legendFormat": "{{probe}}"
          }
         ],
         "stack": false,
         "legend": {
          "show": true
         },
         "yaxes": [
          {
           "format": "none"
          }
         ]
        }
       ]
      },
      {
       "panels": [
        {
         "id": 22,
         "type": "graph",
         "title": "Share of attempts that fail",
         "span": 6,
         "targets": [
          {
           "refId": "A",
           "expr": "topk(5, rate(nodeagent_probe_failures_total{node=~\"$node\"}[$__rate_interval]) / (rate(nodeagent_probes_total[$__rate_interval]) > 0))",
           "legendFormat": "{{node}} {{probe}}"
          }
         ],
         "stack": false,
         "legend": {
          "show": true
         },
         "yaxes": [
          {
           "format": "percentunit"
          }
         ]
        },
        {
         "id": 23,
         "type": "graph",
         "title": "Nodes with a failing OVS or OVN daemon",
         "span": 6,
         "targets": [
          {
           "refId": "A",
           "expr": "sum by (check) (max_over_time(nodeagent_check_status{check=~\"ovs_vswitchd|ovsdb_server|ovn_controller|upcalls\", status=\"failing\", node=~\"$node\"}[$__rate_interval]))",
           "legendFormat": "{{check}}"
          }
         ],
         "stack": false,
         "legend": {
          "show": true
         },
         "yaxes": [
          {
           "format": "none"
          }
         ]
        }
       ]
      },
      {
       "panels": [
        {
         "id": 10,
         "type": "graph",
         "title": "Slowest probe",
         "span": 6,
         "targets": [
          {
           "refId": "A",
           "expr": "max by (probe, phase) (nodeagent_probe_duration_seconds{node=~\"$node\"})",
           "legendFormat": "{{probe}} {{phase}}"
          }
         ],
         "stack": false,
         "legend": {
          "show": true
         },
         "yaxes": [
          {
           "format": "s"
          }
         ]
        },
        {
         "id": 11,
         "type": "graph",
         "title": "Conntrack table in use",
         "span": 6,
         "targets": [
          {
           "refId": "A",
           "expr": "topk(5, nodeagent_conntrack_entries{node=~\"$node\"} / nodeagent_conntrack_entries_limit)",
           "legendFormat": "{{node}}"
          }
         ],
         "stack": false,
         "legend": {
          "show": true
         },
         "yaxes": [
          {
           "format": "percentunit"
          }
         ]
        }
       ]
      },
      {
       "panels": [
        {
         "id": 12,
         "type": "graph",
         "title": "Open vSwitch CPU (needs host-pid)",
         "span": 4,
         "targets": [
          {
           "refId": "A",
           "expr": "topk(5, rate(nodeagent_ovs_process_cpu_seconds_total{node=~\"$node\"}[$__rate_interval]))",
           "legendFormat": "{{node}} {{process}}"
          }
         ],
         "stack": false,
         "legend": {
          "show": true
         },
         "yaxes": [
          {
           "format": "short"
          }
         ]
        },
        {
         "id": 13,
         "type": "graph",
         "title": "Open vSwitch memory (needs host-pid)",
         "span": 4,
         "targets": [
          {
           "refId": "A",
           "expr": "topk(5, nodeagent_ovs_process_resident_memory_bytes{node=~\"$node\"})",
           "legendFormat": "{{node}} {{process}}"
          }
         ],
         "stack": false,
         "legend": {
          "show": true
         },
         "yaxes": [
          {
           "format": "bytes"
          }
         ]
        },
        {
         "id": 14,
         "type": "graph",
         "title": "Open vSwitch restarts (needs host-pid)",
         "span": 4,
         "targets": [
          {
           "refId": "A",
           "expr": "sum by (process) (increase(nodeagent_ovs_process_restarts_total{node=~\"$node\"}[$__rate_interval]))",
           "legendFormat": "{{process}}"
          }
         ],
         "stack": true,
         "legend": {
          "show": true
         },
         "yaxes": [
          {
           "format": "none"
          }
         ]
        }
       ]
      },
      {
       "panels": [
        {
         "id": 15,
         "type": "graph",
         "title": "Agent CPU",
         "span": 6,
         "targets": [
          {
           "refId": "A",
           "expr": "max(rate(nodeagent_process_cpu_seconds_total{node=~\"$node\"}[$__rate_interval]))",
           "legendFormat": "busiest"
          }
         ],
         "stack": false,
         "legend": {
          "show": true
         },
         "yaxes": [
          {
           "format": "short"
          }
         ]
        },
        {
         "id": 16,
         "type": "graph",
         "title": "Agent memory",
         "span": 6,
         "targets": [
          {
           "refId": "A",
           "expr": "max(nodeagent_process_resident_memory_bytes{node=~\"$node\"})",
           "legendFormat": "largest"
          }
         ],
         "stack": false,
         "legend": {
          "show": true
         },
         "yaxes": [
          {
           "format": "bytes"
          }
         ]
        }
       ]
      },
      {
       "panels": [
        {
         "id": 40,
         "type": "graph",
         "title": "Peers that do not answer",
         "span": 12,
         "targets": [
          {
           "refId": "A",
           "expr": "topk(10, count by (peer, path) (nodeagent_peer_unreachable{node=~\"$node\"}))",
           "legendFormat": "{{peer}} {{path}}"
          }
         ],
         "stack": false,
         "legend": {
          "show": true
         },
         "yaxes": [
          {
           "format": "none"
          }
         ]
        }
       ]
      }
     ]
    }

apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: nodeagent
  labels:
    app.kubernetes.io/name: nodeagent
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: nodeagent
  podMetricsEndpoints:
    - port: http
      interval: 30s
      relabelings:
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: node
        # A new pod on the same node continues the same series, so a rollout resets no alert.
        - action: labeldrop
          regex: pod

apiVersion: v1
kind: Namespace
metadata:
  name: nodeagent
  annotations:
    # Overrides the cluster's default node selector, which would keep the agent off some nodes.
    openshift.io/node-selector: ""
  labels:
    security.openshift.io/scc.podSecurityLabelSync: "false"

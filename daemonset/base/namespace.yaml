apiVersion: v1
kind: Namespace
metadata:
  name: nodeagent
  labels:
    app.kubernetes.io/name: nodeagent
    # The only level that admits the host's network and host paths.
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged

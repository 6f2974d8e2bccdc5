apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nodeagent
  namespace: nodeagent
spec:
  template:
    spec:
      hostPID: true

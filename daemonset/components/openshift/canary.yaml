apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nodeagent-canary
spec:
  template:
    spec:
      containers:
        - name: canary
          securityContext:
            # The default security context constraint picks a user from the namespace's range, and refuses any other.
            runAsUser: null

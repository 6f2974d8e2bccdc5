# A small pod on the pod network of each node, which probes for that node's agent: see docs/contributing/canary.md.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodeagent-canary
  labels: {app.kubernetes.io/name: nodeagent-canary}
automountServiceAccountToken: false
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: nodeagent-canary
  labels: {app.kubernetes.io/name: nodeagent-canary}
description: On a full node the canary waits, and takes no workload's place.
value: 0
preemptionPolicy: Never
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nodeagent-canary
  labels: {app.kubernetes.io/name: nodeagent-canary}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: nodeagent-canary}
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels: {app.kubernetes.io/name: nodeagent-canary}
    spec:
      priorityClassName: nodeagent-canary
      serviceAccountName: nodeagent-canary
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 5
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        # No liveness or readiness probe. They take the path that is being tested, so a broken node would kill its canary.
        - name: canary
          image: nodeagent
          imagePullPolicy: IfNotPresent
          args: [canary]
          # Targets outside the cluster, such as "proxy.example.com:3128 192.0.2.7:443". There are none by default.
          env:
            - name: NODEAGENT_OUTSIDE_TARGET
              valueFrom:
                configMapKeyRef: {name: nodeagent, key: NODEAGENT_OUTSIDE_TARGET, optional: true}
          ports:
            - name: canary
              containerPort: 9068
          resources:
            requests:
              cpu: 5m
              memory: 24Mi
            limits:
              memory: 64Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532 # the image's own user is root
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile:
              type: RuntimeDefault
            capabilities:
              drop: [ALL]
---
# The agent calls from ovn-k8s-mp0, which OVN admits whatever the policies say.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: nodeagent-canary
  labels: {app.kubernetes.io/name: nodeagent-canary}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: nodeagent-canary}
  policyTypes: [Ingress, Egress]
  # So that a default deny in this namespace leaves the canary working. A policy sees the port behind a Service's VIP.
  egress:
    - ports:
        - {protocol: TCP, port: 443} # the API servers. Add the port of each outside target too
        - {protocol: TCP, port: 6443}
        - {protocol: TCP, port: 8443}
        - {protocol: UDP, port: 53} # cluster DNS
        - {protocol: UDP, port: 5353}

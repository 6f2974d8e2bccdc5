# What `kubectl kustomize daemonset` gave in release 0.1.0. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  labels:
    app.kubernetes.io/name: nodeagent
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/warn: privileged
  name: nodeagent
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/name: nodeagent
  name: nodeagent
  namespace: nodeagent
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: nodeagent
  name: nodeagent-fleet
  namespace: nodeagent
rules:
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - list
- apiGroups:
  - ""
  resources:
  - pods/proxy
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: nodeagent
  name: nodeagent
rules:
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - list
- apiGroups:
  - ""
  resourceNames:
  - kubernetes
  resources:
  - services
  - endpoints
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resourceNames:
  - host-etcd-2
  resources:
  - endpoints
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resourceNames:
  - etcd-endpoints
  resources:
  - configmaps
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: nodeagent
  name: nodeagent-fleet
rules:
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: nodeagent
  name: nodeagent
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: nodeagent
subjects:
- kind: ServiceAccount
  name: nodeagent
  namespace: nodeagent
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  labels:
    app.kubernetes.io/name: nodeagent
  name: nodeagent
  namespace: nodeagent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nodeagent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nodeagent
    spec:
      containers:
      - env:
        - name: NODEAGENT_HOST_ROOT
          value: /host
        - name: NODE_NAME
          valueFrom:
            fieldRef:
              fieldPath: spec.nodeName
        envFrom:
        - configMapRef:
            name: nodeagent
            optional: true
        image: registry.example.com/nodeagent:latest
        imagePullPolicy: IfNotPresent
        livenessProbe:
          failureThreshold: 4
          httpGet:
            host: 127.0.0.1
            path: /healthz
            port: http
          periodSeconds: 30
          timeoutSeconds: 10
        name: nodeagent
        ports:
        - containerPort: 9068
          hostPort: 9068
          name: http
        readinessProbe:
          httpGet:
            host: 127.0.0.1
            path: /healthz
            port: http
          periodSeconds: 30
          timeoutSeconds: 10
        resources:
          requests:
            cpu: 10m
            memory: 64Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            add:
            - DAC_OVERRIDE
            - NET_RAW
            drop:
            - ALL
          readOnlyRootFilesystem: true
          runAsUser: 0
          seccompProfile:
            type: RuntimeDefault
        startupProbe:
          failureThreshold: 60
          httpGet:
            host: 127.0.0.1
            path: /healthz
            port: http
          periodSeconds: 2
          timeoutSeconds: 10
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /var/lib/nodeagent
          name: state
        - mountPath: /host/var/log/openvswitch
          name: ovs-logs
          readOnly: true
        - mountPath: /host/var/log/pods
          name: pod-logs
          readOnly: true
        - mountPath: /host/run/openvswitch
          name: ovs-run
          readOnly: true
        - mountPath: /host/run/ovn
          name: ovn-run
          readOnly: true
        - mountPath: /host/run/ovn-ic
          name: ovn-ic-run
          readOnly: true
      dnsPolicy: Default
      enableServiceLinks: false
      hostNetwork: true
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-node-critical
      serviceAccountName: nodeagent
      terminationGracePeriodSeconds: 10
      tolerations:
      - operator: Exists
      volumes:
      - hostPath:
          path: /var/lib/nodeagent
          type: DirectoryOrCreate
        name: state
      - hostPath:
          path: /var/log/openvswitch
          type: DirectoryOrCreate
        name: ovs-logs
      - hostPath:
          path: /var/log/pods
          type: DirectoryOrCreate
        name: pod-logs
      - hostPath:
          path: /run/openvswitch
          type: DirectoryOrCreate
        name: ovs-run
      - hostPath:
          path: /run/ovn
          type: DirectoryOrCreate
        name: ovn-run
      - hostPath:
          path: /run/ovn-ic
          type: DirectoryOrCreate
        name: ovn-ic-run
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 33%

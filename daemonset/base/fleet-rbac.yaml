# What `nodeagent fleet` needs. Nobody has these roles until you bind them: see docs/install.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeagent-fleet
  labels: {app.kubernetes.io/name: nodeagent}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/proxy]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeagent-fleet
  labels: {app.kubernetes.io/name: nodeagent}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]

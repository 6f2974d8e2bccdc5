apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodeagent
  labels: {app.kubernetes.io/name: nodeagent}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeagent
  labels: {app.kubernetes.io/name: nodeagent}
rules:
  # The agent asks for its own Node and that Node's pods. RBAC cannot say so.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # Why a pod's sandbox failed.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # The service VIP, and the API servers behind it.
  - apiGroups: [""]
    resources: [services, endpoints]
    resourceNames: [kubernetes]
    verbs: [get, list, watch]
  # etcd's members. A Role cannot grant these, since only OpenShift has their namespace.
  - apiGroups: [""]
    resources: [endpoints]
    resourceNames: [host-etcd-2]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [etcd-endpoints]
    verbs: [get, list, watch]
  # To check the token of someone who asks for a report. The API stores nothing.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeagent
  labels: {app.kubernetes.io/name: nodeagent}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: nodeagent
subjects: # with no namespace, so that kustomize gives it the account's
  - kind: ServiceAccount
    name: nodeagent

# It has no rights. Agents show their reports to whoever has a token of it, made for the audience nodeagent.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodeagent-reader
  labels: {app.kubernetes.io/name: nodeagent}
automountServiceAccountToken: false
---
# What every command from a workstation needs. Nobody has these roles until you bind them: see docs/install.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeagent-reader
  labels: {app.kubernetes.io/name: nodeagent}
rules:
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [nodeagent-reader]
    verbs: [create]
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
  name: nodeagent-reader
  labels: {app.kubernetes.io/name: nodeagent}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  # `trace` finds a pod's node and a Service's address, and holds OVN against endpoints and policies.
  - apiGroups: [""]
    resources: [pods, namespaces]
    verbs: [get]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
  # `audit` follows Services while it runs, and finds the pods that each EgressIP selects.
  - apiGroups: [""]
    resources: [pods, namespaces]
    verbs: [list]
  - apiGroups: [""]
    resources: [services]
    verbs: [watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [watch]
  - apiGroups: [k8s.ovn.org]
    resources: [egressips]
    verbs: [list]

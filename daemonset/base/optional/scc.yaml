# It must set no default. A cluster administrator may use every constraint, and OpenShift tries this one before
# `privileged`, so a default here would change their own pods. The DaemonSet confines the agent's pod itself.
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata:
  name: nodeagent
allowPrivilegedContainer: false
allowPrivilegeEscalation: true
allowHostNetwork: true
allowHostPorts: true
allowHostDirVolumePlugin: true
allowHostPID: false
allowHostIPC: false
allowedCapabilities: [DAC_OVERRIDE, NET_RAW]
readOnlyRootFilesystem: false
runAsUser:
  type: RunAsAny
seLinuxContext:
  type: RunAsAny
fsGroup:
  type: RunAsAny
supplementalGroups:
  type: RunAsAny
seccompProfiles: ["*"]
volumes: [configMap, hostPath, projected, secret]
---
# A role, because kustomize cannot change the namespace in the constraint's own list of users.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeagent-scc
rules:
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [nodeagent]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodeagent-scc
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: nodeagent-scc
subjects:
  - kind: ServiceAccount
    name: nodeagent

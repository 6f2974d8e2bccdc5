apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata:
  name: nodeagent
allowPrivilegedContainer: false
allowPrivilegeEscalation: false
allowHostNetwork: true
allowHostPorts: true
allowHostDirVolumePlugin: true
allowHostPID: false
allowHostIPC: false
allowedCapabilities: [DAC_OVERRIDE, NET_RAW]
requiredDropCapabilities: [ALL]
readOnlyRootFilesystem: true
runAsUser:
  type: RunAsAny
seLinuxContext:
  type: RunAsAny
fsGroup:
  type: RunAsAny
supplementalGroups:
  type: RunAsAny
seccompProfiles: [runtime/default]
volumes: [configMap, hostPath, projected, secret]
users: ["system:serviceaccount:nodeagent:nodeagent"]

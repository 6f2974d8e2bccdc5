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
users: ["system:serviceaccount:nodeagent:nodeagent"]

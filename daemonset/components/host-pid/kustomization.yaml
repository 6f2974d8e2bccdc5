# The CPU, memory and restarts of OVS's daemons. Read docs/security.md first: this exposes every host process.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: daemonset.yaml
  - target: {kind: SecurityContextConstraints, name: nodeagent}
    patch: |
      - {op: replace, path: /allowHostPID, value: true}

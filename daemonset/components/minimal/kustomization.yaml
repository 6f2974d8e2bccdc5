# No sockets, pod logs or raw packets: nothing that could change the node's network. See docs/security.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: daemonset.yaml
  - target: {kind: SecurityContextConstraints, name: nodeagent}
    patch: |
      - {op: replace, path: /allowedCapabilities, value: [DAC_OVERRIDE]}

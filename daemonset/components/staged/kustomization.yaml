# The agent and the canary run only on nodes that have the label nodeagent=enabled.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: DaemonSet, name: nodeagent|nodeagent-canary}
    patch: |
      - {op: add, path: /spec/template/spec/nodeSelector/nodeagent, value: enabled}

# Runs `nodeagent audit` every hour. Its account gets the reader's roles: see docs/install.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {name: nodeagent-audit}
    patch: |
      - {op: remove, path: /metadata/annotations/config.kubernetes.io~1local-config}

# Scraping and alerts. Needs the Prometheus operator's CRDs.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rules.yaml
patches:
  - target: {kind: PodMonitor, name: nodeagent}
    patch: |
      - {op: remove, path: /metadata/annotations/config.kubernetes.io~1local-config}
replacements:
  - source: {kind: PodMonitor, name: nodeagent, fieldPath: metadata.namespace}
    targets:
      - select: {kind: PrometheusRule, name: nodeagent}
        fieldPaths: [metadata.namespace]
        options: {create: true}

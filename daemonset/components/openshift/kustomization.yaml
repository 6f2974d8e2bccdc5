# A security context constraint, and TLS with the service CA's certificate.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: daemonset.yaml
  - path: canary.yaml
  - path: namespace.yaml
  - target: {kind: CronJob, name: nodeagent-audit} # as for the canary
    patch: |
      - {op: remove, path: /spec/jobTemplate/spec/template/spec/containers/0/securityContext/runAsUser}
  - target: {kind: PodMonitor, name: nodeagent}
    path: podmonitor.yaml
  - target: {kind: SecurityContextConstraints|Service, name: nodeagent}
    patch: &install |
      - {op: remove, path: /metadata/annotations/config.kubernetes.io~1local-config}
  - target: {name: nodeagent-scc|nodeagent-web}
    patch: *install
  # kustomize takes this kind for a namespaced one. The API server ignores the namespace, should a site set it again.
  - target: {kind: SecurityContextConstraints, name: nodeagent}
    patch: |
      - {op: remove, path: /metadata/namespace}
# kustomize warns that `vars` is deprecated. But `replacements` would run before a site's own `namespace:`, and leave
# Prometheus expecting the wrong certificate.
vars:
  - name: NODEAGENT_NAMESPACE
    objref: {apiVersion: v1, kind: Service, name: nodeagent}
    fieldref: {fieldPath: metadata.namespace}
configurations:
  - var-reference.yaml

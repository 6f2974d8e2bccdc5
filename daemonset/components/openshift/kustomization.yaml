# A security context constraint, and TLS with the service CA's certificate.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: daemonset.yaml
  - path: canary.yaml
  - path: namespace.yaml
resources:
  - scc.yaml
  - tls.yaml

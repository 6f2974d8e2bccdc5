# What only some components install. It is part of the base so that it gets the base's namespace and image, and so that
# components can patch it in any order. kustomize prints none of it until a component removes the annotation.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - audit.yaml
  - podmonitor.yaml
  - scc.yaml
  - tls.yaml
patches:
  - target: {name: .*}
    patch: |
      kind: Any
      metadata:
        name: any
        annotations: {config.kubernetes.io/local-config: "true"}

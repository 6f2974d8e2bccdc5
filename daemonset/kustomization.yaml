# The namespace and the image are set in base/kustomization.yaml, which the overlays share.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - base

# Only for OpenShift 4.16 and later: a pod does not start on a node that lacks the file.
# Every other hostPath type would create it, and it belongs to the machine config operator.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: daemonset.yaml

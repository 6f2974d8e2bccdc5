apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
images:
  - name: nodeagent
    newName: registry.example.com/nodeagent # where you pushed the image
    newTag: 0.2.0
namespace: nodeagent
resources:
  - namespace.yaml
  - rbac.yaml
  - fleet-rbac.yaml
  - reader-rbac.yaml
  - daemonset.yaml
  - canary.yaml

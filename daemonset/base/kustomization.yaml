apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# The two settings. Change them here, or give the same two in a kustomization of your own: see docs/install.md.
namespace: nodeagent
images:
  - name: nodeagent
    newName: nodeagent # where you pushed it, such as registry.example.com/nodeagent
    newTag: 0.3.0
resources:
  - namespace.yaml
  - rbac.yaml
  - fleet-rbac.yaml
  - reader-rbac.yaml
  - daemonset.yaml
  - canary.yaml
  - optional

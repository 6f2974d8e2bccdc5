# Scraping and alerts. Needs the Prometheus operator's CRDs.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
namespace: nodeagent
resources:
  - podmonitor.yaml
  - rules.yaml

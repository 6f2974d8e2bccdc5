apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
components:
  # In this order, or the first would put the SecurityContextConstraints in a namespace.
  - ../../components/prometheus-operator
  - ../../components/openshift
patches:
  # User-workload monitoring may read no files. OpenShift puts this ConfigMap in every namespace.
  - target:
      kind: PodMonitor
    patch: |
      - op: add
        path: /spec/podMetricsEndpoints/0/scheme
        value: https
      - op: add
        path: /spec/podMetricsEndpoints/0/tlsConfig
        value:
          serverName: nodeagent.nodeagent.svc
          ca:
            configMap: {name: openshift-service-ca.crt, key: service-ca.crt}

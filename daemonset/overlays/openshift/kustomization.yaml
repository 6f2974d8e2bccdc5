apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
components:
  - ../../components/openshift
  - ../../components/prometheus-operator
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

- op: add
  path: /spec/podMetricsEndpoints/0/scheme
  value: https
- op: add
  path: /spec/podMetricsEndpoints/0/tlsConfig
  value:
    serverName: nodeagent.$(NODEAGENT_NAMESPACE).svc
    # User-workload monitoring may read no files. OpenShift puts this ConfigMap in every namespace.
    ca:
      configMap: {name: openshift-service-ca.crt, key: service-ca.crt}

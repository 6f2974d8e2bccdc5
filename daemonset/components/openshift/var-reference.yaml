varReference:
  - kind: PodMonitor
    path: spec/podMetricsEndpoints/tlsConfig/serverName

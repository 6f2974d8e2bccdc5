# For agents that run under systemd. Add this job to prometheus.yml, and list alerts.yaml under rule_files.
scrape_configs:
  - job_name: nodeagent
    scrape_interval: 30s
    static_configs:
      - targets:
          - w0.example.com:9068
    relabel_configs:
      # The alerts name nodes by this label. It is the target's host, unless the target has a `node` label of its own.
      - source_labels: [node, __address__]
        regex: ';\[?(.+?)\]?:\d+'
        target_label: node

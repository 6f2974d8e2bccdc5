"""What Prometheus, Grafana and node-problem-detector need. Not part of the wheel."""

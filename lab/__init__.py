"""A real OVN-Kubernetes node in private namespaces, with named faults. See docs/contributing/lab.md."""

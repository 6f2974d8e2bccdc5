"""A real OVN-Kubernetes node in private namespaces, with named faults. See docs/lab.md."""

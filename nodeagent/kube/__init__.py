"""A thin, read-only Kubernetes client. It runs on any operating system."""

"""Names the cause when an OVN-Kubernetes node is Ready but its network is broken."""

__version__ = "0.3.0"

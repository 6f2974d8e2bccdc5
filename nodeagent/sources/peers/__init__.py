"""The other nodes: who they are, and whether the tunnels to them work."""

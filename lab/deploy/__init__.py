"""Real podman, systemd and kubelet on a node of the lab, to run the agent the ways that it ships. Needs real root."""

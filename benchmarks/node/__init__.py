"""The agent on the lab's node, beside node_exporter, blackbox_exporter and grep."""

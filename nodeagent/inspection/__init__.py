"""Snapshots of the nodes in a must-gather or a sosreport, for the same checks that the daemon runs."""

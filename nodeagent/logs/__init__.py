"""What log lines mean. Pure: shared by the daemon and by `nodeagent logs`."""

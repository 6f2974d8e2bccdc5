"""From a snapshot to a report, with no I/O and no clock."""

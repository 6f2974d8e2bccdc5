"""All I/O on a node. Each source reads one thing and posts facts, or why it has none, on the board."""

"""Traffic that the agent sends to see what gets through. It carries no credentials and changes nothing."""
